//! The processes that are connected to a supervisor. None of them can block it.

use std::os::unix::net::UnixListener;

use serde_bytes::ByteBuf;
use stockade_output::Stream;
use stockade_sandbox::sys::{Channel, Poll};

use crate::Record;
use crate::protocol::Update;

pub(super) struct Client {
    pub channel: Channel,
    /// Wants to hear once the output has grown past this.
    pub wake_after: Option<u64>,
    is_launcher: bool,
    follows: bool,
}

impl Client {
    /// A client that has gone is dropped when it is next read from.
    pub fn post(&mut self, update: &Update) {
        let _ = self.channel.post(update);
    }
}

pub(super) struct Clients(pub Vec<Client>);

impl Clients {
    pub fn new(launcher: Channel, follows: bool) -> Self {
        Self(vec![Client { channel: launcher, wake_after: None, is_launcher: true, follows }])
    }

    pub fn accept(&mut self, listener: &UnixListener, record: &Record) {
        while let Ok((stream, _)) = listener.accept() {
            let mut client = Client {
                channel: Channel::new(stream),
                wake_after: None,
                is_launcher: false,
                follows: false,
            };
            client.post(&update(record));
            self.0.push(client);
        }
    }

    pub fn announce(&mut self, record: &Record) {
        let update = update(record);
        self.0.iter_mut().for_each(|client| client.post(&update));
    }

    pub fn pass_on(&mut self, stream: Stream, bytes: &[u8]) {
        for follower in self.0.iter_mut().filter(|client| client.follows) {
            follower.post(&Update::Chunk(stream, ByteBuf::from(bytes)));
        }
    }

    pub fn wake(&mut self, total_output: u64) {
        for client in &mut self.0 {
            if client.wake_after.take_if(|seen| total_output > *seen).is_some() {
                client.post(&Update::Output);
            }
        }
    }

    pub fn has_launcher(&self) -> bool {
        self.0.iter().any(|client| client.is_launcher)
    }

    /// Whether a follower has yet to take output, in which case the job is left to wait for it.
    pub fn follower_is_behind(&self) -> bool {
        self.0.iter().any(|client| client.follows && client.channel.has_backlog())
    }

    pub fn watch<'a, Tag: Copy>(&'a self, poll: &mut Poll<'a, Tag>, tag: Tag) {
        for client in &self.0 {
            poll.readable(&client.channel, tag);
            if client.channel.has_backlog() {
                poll.writable(&client.channel, tag);
            }
        }
    }
}

fn update(record: &Record) -> Update {
    Update::Record(serde_json::to_string(record).unwrap_or_default())
}
