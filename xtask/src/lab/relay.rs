//! A way in to one of the lab's ports, from the machine's loopback. It gives the lab no way out.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::thread;

use anyhow::Result;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::Lab;
use super::fabric::Node;

impl Lab {
    /// Gives an address that leads to `port` on the node's own loopback.
    pub fn relay(&self, node: Node, port: u16) -> Result<SocketAddr> {
        let (listener, network) =
            (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, self.sandbox.path(&format!("/run/netns/{}", node.name)));
        let address = listener.local_addr()?;
        thread::spawn(move || {
            for outside in listener.incoming().flatten() {
                let network = network.clone();
                thread::spawn(move || -> io::Result<()> {
                    move_into_link_name_space(File::open(network)?.as_fd(), Some(LinkNameSpaceType::Network))?;
                    let inside = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
                    thread::scope(|both| {
                        for (mut from, mut to) in [(&outside, &inside), (&inside, &outside)] {
                            both.spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
                        }
                    });
                    Ok(())
                });
            }
        });
        Ok(address)
    }
}
