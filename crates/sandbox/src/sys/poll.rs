use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

/// One wait on several descriptors, each with a tag that says what it is.
#[derive(Debug)]
pub struct Poll<'fd, Tag> {
    descriptors: Vec<PollFd<'fd>>,
    tags: Vec<Tag>,
}

impl<Tag> Default for Poll<'_, Tag> {
    fn default() -> Self {
        Self { descriptors: Vec::new(), tags: Vec::new() }
    }
}

impl<'fd, Tag> Poll<'fd, Tag> {
    pub fn readable(&mut self, fd: &'fd impl AsFd, tag: Tag) -> &mut Self {
        self.on(fd, PollFlags::IN, tag)
    }

    pub fn writable(&mut self, fd: &'fd impl AsFd, tag: Tag) -> &mut Self {
        self.on(fd, PollFlags::OUT, tag)
    }

    pub fn on(&mut self, fd: &'fd impl AsFd, flags: PollFlags, tag: Tag) -> &mut Self {
        self.descriptors.push(PollFd::new(fd, flags));
        self.tags.push(tag);
        self
    }

    /// The tags of the descriptors that are ready or hung up; none once `deadline` has passed.
    pub fn wait(&mut self, deadline: Option<Instant>) -> io::Result<Vec<Tag>> {
        loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let timeout = left.map(Timespec::try_from).transpose().map_err(io::Error::other)?;
            match rustix::event::poll(&mut self.descriptors, timeout.as_ref()) {
                Ok(_) => break,
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let polled = self.descriptors.drain(..).zip(self.tags.drain(..));
        Ok(polled.filter(|(fd, _)| !fd.revents().is_empty()).map(|(_, tag)| tag).collect())
    }
}
