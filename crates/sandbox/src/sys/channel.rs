//! Typed messages and descriptors between Stockade's own processes.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Poll;

/// Holds the largest request, whose parts are each limited to 4 MiB.
const MAX_FRAME: usize = 32 << 20;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(5);
const ANCILLARY_SPACE: usize = rustix::cmsg_space!(ScmRights(8));

/// A Unix socket carrying frames: a little-endian `u32` length, then a `postcard` value.
#[derive(Debug)]
pub struct Channel {
    socket: OwnedFd,
    inbox: Vec<u8>,
    outbox: Vec<u8>,
    descriptors: Vec<OwnedFd>,
}

impl Channel {
    pub fn new(socket: impl Into<OwnedFd>) -> Self {
        Self { socket: socket.into(), inbox: Vec::new(), outbox: Vec::new(), descriptors: Vec::new() }
    }

    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self::new(one), Self::new(other)))
    }

    /// Sends a message, waiting for room.
    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, &[])
    }

    pub fn send_with(
        &mut self,
        message: &impl Serialize,
        mut descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        self.queue(message)?;
        while self.has_backlog() {
            if self.write(descriptors, SendFlags::empty())? {
                descriptors = &[];
            }
        }
        Ok(())
    }

    /// Sends a message without waiting. What does not fit stays for [`Self::flush`].
    pub fn post(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.queue(message)?;
        self.flush()
    }

    /// The same, with descriptors. Fails if the socket has no room at all.
    pub fn post_with(&mut self, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.queue(message)?;
        if self.write(descriptors, SendFlags::DONTWAIT)? { self.flush() } else { Err(Errno::AGAIN.into()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        while self.has_backlog() && self.write(&[], SendFlags::DONTWAIT)? {}
        Ok(())
    }

    pub fn has_backlog(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// The next message, if a whole one has arrived. A closed channel is `UnexpectedEof`.
    ///
    /// Call it until it gives `None` before polling: messages may already be buffered.
    pub fn try_receive<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        loop {
            let length = self.inbox.first_chunk().map_or(0, |header| u32::from_le_bytes(*header) as usize);
            if length > MAX_FRAME {
                return Err(io::ErrorKind::InvalidData.into());
            }
            if let Some(frame) = self.inbox.get(4..4 + length) {
                let message = postcard::from_bytes(frame);
                self.inbox.drain(..4 + length);
                return message.map(Some).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error));
            }
            if !self.read(4 + length - self.inbox.len())? {
                return Ok(None);
            }
        }
    }

    /// Waits for the next message. Past `deadline` the error is `TimedOut`.
    pub fn receive<T: DeserializeOwned>(&mut self, deadline: Option<Instant>) -> io::Result<T> {
        loop {
            if let Some(message) = self.try_receive()? {
                return Ok(message);
            }
            if Poll::default().readable(self, ()).wait(deadline)?.is_empty() {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
    }

    /// The descriptors that came with the messages received so far.
    pub fn take_descriptors(&mut self) -> Vec<OwnedFd> {
        std::mem::take(&mut self.descriptors)
    }

    /// For a message with one descriptor, behind which another message may have arrived with its own.
    pub fn take_first_descriptor(&mut self) -> Option<OwnedFd> {
        (!self.descriptors.is_empty()).then(|| self.descriptors.remove(0))
    }

    /// Adds a message to those that the next send or flush writes.
    pub fn queue(&mut self, message: &impl Serialize) -> io::Result<()> {
        let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
        if body.len() > MAX_FRAME {
            return Err(io::Error::other("the message is too large"));
        }
        self.outbox.extend((body.len() as u32).to_le_bytes());
        self.outbox.extend(body);
        Ok(())
    }

    fn write(&mut self, descriptors: &[BorrowedFd<'_>], flags: SendFlags) -> io::Result<bool> {
        let mut space = [MaybeUninit::uninit(); ANCILLARY_SPACE];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(io::Error::other("too many descriptors for one message"));
        }
        let bytes = [IoSlice::new(&self.outbox)];
        match rustix::net::sendmsg(&self.socket, &bytes, &mut ancillary, flags | SendFlags::NOSIGNAL) {
            Ok(sent) => drop(self.outbox.drain(..sent)),
            Err(Errno::AGAIN | Errno::INTR) => return Ok(false),
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    fn read(&mut self, missing: usize) -> io::Result<bool> {
        let held = self.inbox.len();
        self.inbox.resize(held + missing.clamp(2 << 10, 256 << 10), 0);
        let mut space = [MaybeUninit::uninit(); ANCILLARY_SPACE];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let buffer = &mut [IoSliceMut::new(&mut self.inbox[held..])];
        let received = rustix::net::recvmsg(&self.socket, buffer, &mut ancillary, flags);
        // The kernel drops the descriptors that this process has no room for.
        let is_cut = received.as_ref().is_ok_and(|message| message.flags.contains(ReturnFlags::CTRUNC));
        let received = received.map(|message| message.bytes);
        self.inbox.truncate(held + received.unwrap_or(0));
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                self.descriptors.extend(descriptors);
            }
        }
        match received {
            Ok(0) | Err(Errno::CONNRESET) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) if is_cut => Err(Errno::MFILE.into()),
            Ok(_) => Ok(true),
            Err(Errno::AGAIN | Errno::INTR) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// The callers that wait on a listener that does not block, of this user only.
pub fn accept(listener: &UnixListener) -> impl Iterator<Item = Channel> {
    // Out of descriptors, the listener stays readable, and whoever polls it would spin.
    let pause = |error: &io::Error| {
        if error.kind() != io::ErrorKind::WouldBlock {
            std::thread::sleep(PAUSE_AFTER_ERROR);
        }
    };
    let is_ours = |stream: &UnixStream| {
        peer(stream.as_fd()).is_ok_and(|peer| peer.uid == rustix::process::geteuid().as_raw())
    };
    listener
        .incoming()
        .map_while(move |stream| stream.inspect_err(pause).ok())
        .filter(is_ours)
        .map(Channel::new)
}

/// The process that made the connection, or 0 if that is in another pid namespace.
pub fn peer_process(channel: &Channel) -> io::Result<i32> {
    peer(channel.as_fd()).map(|peer| peer.pid)
}

/// `rustix` cannot give this for a peer in another pid namespace.
fn peer(stream: BorrowedFd<'_>) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let (socket, place) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the kernel writes at most `length` bytes at `peer`, and both outlive the call.
    super::check(unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &raw mut length)
    })?;
    Ok(peer)
}
