//! Merges what the kernels have counted, and ties it to jobs and to blocks.

use super::state::Cluster;
use crate::fact::{Owner, Socket, SocketReport, SocketSum};
use crate::hosts::{Lookup, Moment};
use crate::ids::{BlockId, Host, JobId};
use crate::sockets::{Claim, Wait};
use crate::units::Micros;

impl Cluster {
    /// Gives the id under which an application is shown. That is its job's, which need not be known yet.
    pub fn job_of(&self, application: &JobId) -> JobId {
        application.as_mapreduce().filter(|id| self.jobs.contains_key(id)).unwrap_or_else(|| application.clone())
    }

    pub(super) fn merge_sockets(&mut self, report: &SocketReport, epoch: u64, moment: &Moment) {
        let host = &moment.clock;
        if !self.hosts.note_socket_report(epoch, report.number, moment, self.now) {
            return;
        }
        let time = Lookup::new(&self.hosts, self.now).when(moment);
        for sum in &report.sums {
            for port in &sum.client_ports {
                self.claim_port(sum, *port, time, moment);
            }
            let lookup = Lookup::new(&self.hosts, self.now);
            let peer = lookup.resolve(&sum.peer, moment.received);
            if peer == host {
                continue;
            }
            if sum.segments > 0 {
                self.sockets.add_delivery(host, sum, time);
            }
            // A connection is counted at its client's end, if it can be.
            if !(sum.is_server && lookup.counts_at(peer, time)) {
                self.sockets.add_payload(host, sum, time);
            }
        }
    }

    /// Looks for the owner of the connection on which a DataNode has begun to receive a block.
    pub(super) fn find_client(&mut self, block: BlockId, sender: Socket, moment: &Moment) {
        let lookup = Lookup::new(&self.hosts, self.now);
        let wait = Wait { block, receiver: moment.clock.clone(), time: lookup.when(moment), received: moment.received };
        let client = Socket { address: lookup.resolve(&sender.address, moment.received).clone(), port: sender.port };
        let mut claims = self.clients.claims(&client).iter();
        let claim = claims.rfind(|claim| claim.fits(lookup.resolve(&claim.server, claim.received), &wait));
        match claim.map(|claim| claim.owner.clone()) {
            Some(owner) => self.name_client(&wait, sender.port, &owner),
            None => self.clients.wait(client, wait),
        }
    }

    fn claim_port(&mut self, sum: &SocketSum, port: u32, time: Micros, moment: &Moment) {
        let claim = Claim { owner: sum.owner.clone(), server: sum.peer.clone(), time, received: moment.received };
        let server = Lookup::new(&self.hosts, self.now).resolve(&sum.peer, moment.received).clone();
        // A receipt that came before the client's agent had connected waits under the client's address.
        let names: &[Host] = self.hosts.names_of(&moment.clock);
        let mut found = Vec::new();
        for name in names {
            let waits = self.clients.waits(&Socket { address: name.clone(), port });
            found.extend(waits.iter().filter(|wait| claim.fits(&server, wait)).cloned());
        }
        for wait in &found {
            self.name_client(wait, port, &claim.owner);
        }
        if found.is_empty() {
            self.clients.claim(Socket { address: moment.clock.clone(), port }, claim);
        }
    }

    fn name_client(&mut self, wait: &Wait, port: u32, owner: &Owner) {
        self.blocks.name_client(wait.block, &wait.receiver, port, owner);
        self.changes.written_blocks.insert(wait.block);
    }

    pub(super) fn forget_counts(&mut self, horizon: Micros) {
        let jobs = &self.jobs;
        let is_shown = |id: &JobId| jobs.contains_key(id) || id.as_mapreduce().is_some_and(|id| jobs.contains_key(&id));
        self.sockets.age(self.now, horizon, is_shown);
        self.clients.forget(self.now);
    }
}
