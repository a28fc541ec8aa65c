//! A job's share of 127.128.0.0/9.

use std::io;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};

const FIRST: u32 = Ipv4Addr::new(127, 128, 0, 0).to_bits();
/// The last one would hold the loopback's broadcast address.
const BLOCKS: u32 = 2047;
const SIZE: u32 = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Block(u32);

impl Block {
    /// Holding a block's resolver port is what owns the block.
    pub fn claim() -> io::Result<UdpSocket> {
        let blocks = (0..BLOCKS).map(|offset| Self((std::process::id() + offset) % BLOCKS));
        let mut bound = blocks.map(|block| UdpSocket::bind((block.address(1), 53)));
        let claimed =
            bound.find(|bound| !bound.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse));
        claimed.unwrap_or_else(|| {
            Err(io::Error::other("port 53 is taken on every address: stop the job that holds it"))
        })
    }

    pub fn of(address: IpAddr) -> Option<Self> {
        let IpAddr::V4(address) = address else { return None };
        address
            .to_bits()
            .checked_sub(FIRST)
            .map(|offset| Self(offset / SIZE))
            .filter(|block| block.0 < BLOCKS)
    }

    /// The address for the `index`th name that the job looked up.
    pub fn for_name(self, index: usize) -> Option<Ipv4Addr> {
        u32::try_from(index + 2).ok().filter(|&offset| offset < SIZE).map(|offset| self.address(offset))
    }

    fn address(self, offset: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(FIRST + self.0 * SIZE + offset)
    }
}
