//! Synthetic jobs' files, in Hadoop's formats.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};

/// Places reducer 0 of the job that [`write_index`] writes for on the host `far`.
pub const PLACEMENT: &str = "TaskAttempt: [attempt_1_0001_r_000000_0] using containerId: [c on NM: [far:1]\n";

pub fn index(sizes: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let (mut index, mut offset) = (Vec::new(), 0);
    for size in sizes {
        [offset, size, size].iter().for_each(|number| index.extend_from_slice(&number.to_be_bytes()));
        offset += size;
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(&index);
    index.extend(u64::from(checksum.sum()).to_be_bytes());
    index
}

pub fn index_path(folder: &Path, map: usize) -> PathBuf {
    folder.join(format!("output/attempt_1_0001_m_{map:06}_0/file.out.index"))
}

pub fn write_index(folder: &Path, map: usize, content: &[u8]) -> PathBuf {
    write(index_path(folder, map), content)
}

pub fn write(path: PathBuf, content: impl AsRef<[u8]>) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

/// A connection whose other end takes all that it is sent, and that end's port.
pub fn sink(address: &str) -> (TcpStream, u32) {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || std::io::copy(&mut listener.accept()?.0, &mut std::io::sink()));
    (TcpStream::connect(address).unwrap(), address.port().into())
}
