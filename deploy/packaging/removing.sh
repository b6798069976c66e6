#!/bin/sh
# Runs before a package's files go. The probes and the marks end with the agent's process, so nothing stays attached.
set -e
# dpkg says "remove", and rpm counts the versions that will remain. An upgrade is neither.
if [ -z "${DPKG_ROOT-}" ] && [ -d /run/systemd/system ] && { [ "$1" = remove ] || [ "$1" = 0 ]; }; then
    systemctl disable --now @NAME@.service
fi
