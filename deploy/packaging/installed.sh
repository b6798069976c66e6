#!/bin/sh
# Runs after a package's files are in place. A new service is left off, since it has to be configured first.
set -e
if [ -z "${DPKG_ROOT-}" ] && command -v systemd-sysusers >/dev/null; then
    systemd-sysusers @NAME@.conf
    if [ -d /run/systemd/system ]; then
        systemctl daemon-reload
        systemctl try-restart @NAME@.service
    fi
fi
