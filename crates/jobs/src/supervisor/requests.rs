//! What a supervisor does for its clients.

use std::io;

use rustix::process::Signal;
use stockade_guards::Wake;
use stockade_output::{Size, View};

use super::clients::Client;
use super::lifecycle::Reason;
use super::other_tables;
use super::running::Running;
use crate::protocol::{Control, Update};
use crate::{Delivery, TerminalState};

impl Running<'_, '_> {
    pub fn serve_clients(&mut self) {
        let mut index = 0;
        while index < self.clients.0.len() {
            match self.serve(index) {
                Ok(()) => index += 1,
                Err(_) => {
                    let gone = self.clients.0.remove(index);
                    self.on_departure(&gone);
                }
            }
        }
    }

    fn serve(&mut self, index: usize) -> io::Result<()> {
        while let Some(control) = self.clients.0[index].channel.try_receive()? {
            self.obey(control, index)?;
        }
        self.clients.0[index].channel.flush()
    }

    fn obey(&mut self, control: Control, index: usize) -> io::Result<()> {
        let client = &mut self.clients.0[index];
        match control {
            Control::Stop => self.lifecycle.end(Reason::Stopped, self.sandbox),
            Control::Signal(signal) => self.sandbox.signal_command(signal),
            Control::WakeOnOutput(seen) => client.wake_after = Some(seen),
            Control::WakeOnPrompt => {
                client.wants_prompt = true;
                self.prompt_backoff.restart();
            }
            Control::WakeOnPort(port) => {
                (client.wants_port, client.port_is_anothers) = (Some(port), false);
                self.port_backoff.restart();
            }
            // A terminal does not break like a pipe: its writers would block for ever.
            Control::CloseStream(stream)
                if self.terminal.as_ref().is_some_and(|terminal| terminal.stream == stream) => {}
            Control::CloseStream(stream) => self.output.close(stream),
            Control::LendNamespaces => {
                let descriptors: Vec<_> =
                    self.setting.namespaces.iter().flat_map(|held| held.lend()).collect();
                client.channel.send_with(&Update::Namespaces, &descriptors)?;
            }
            Control::Input { bytes, eof } => {
                self.attend_guards(Wake::Call);
                let delivery = self.deliver(&bytes, eof);
                self.clients.0[index].post(&Update::Input(delivery));
            }
            Control::Inspect => {
                let is_waiting = self.is_at_prompt();
                let state = self
                    .terminal
                    .as_ref()
                    .map(|terminal| TerminalState { screen: terminal.emulator.screen(), is_waiting });
                self.clients.0[index].post(&Update::Terminal(state));
            }
            Control::Attach(size) => {
                let delivery = self.attach(index, size);
                self.clients.0[index].post(&Update::Input(delivery));
            }
            Control::Keys(keys) => {
                self.terminal.iter_mut().for_each(|terminal| terminal.keyboard.press(&keys))
            }
            Control::Review => {
                if !self.lifecycle.is_empty() {
                    self.review_guards(false);
                    self.annotate();
                }
                self.clients.0[index].tell_record(&self.record);
                self.clients.0[index].post(&Update::Reviewed);
            }
            Control::Resize(size) => self.resize(size),
        }
        Ok(())
    }

    fn deliver(&mut self, bytes: &[u8], eof: bool) -> Delivery {
        // A model's keys could land in the middle of a password, or send it to a program that echoes.
        let is_occupied = self.has_person();
        let Some(terminal) = &mut self.terminal else { return self.input.send(bytes, eof) };
        if is_occupied {
            return Delivery::Occupied;
        }
        let is_read_now = terminal.is_waiting(self.sandbox);
        terminal.touch();
        terminal.keyboard.send(bytes, eof, is_read_now)
    }

    fn attach(&mut self, index: usize, size: Size) -> Delivery {
        match self.terminal {
            None => Delivery::Closed,
            Some(_) if self.has_person() => Delivery::Occupied,
            Some(_) => {
                self.clients.0[index].view = Some((View::default(), true));
                self.resize(size);
                Delivery::Accepted
            }
        }
    }

    fn has_person(&self) -> bool {
        self.clients.any(|client| client.view.is_some() || client.follows)
    }

    fn resize(&mut self, size: Size) {
        self.terminal.iter_mut().for_each(|terminal| terminal.resize(size));
        self.clients
            .0
            .iter_mut()
            .flat_map(|client| &mut client.view)
            .for_each(|(_, is_stale)| *is_stale = true);
    }

    fn on_departure(&mut self, client: &Client) {
        if let Some(size) =
            self.terminal.as_ref().map(|terminal| terminal.own_size).filter(|_| client.view.is_some())
        {
            self.resize(size);
        }
        if client.is_launcher && !self.lifecycle.is_empty() {
            self.keeper.leave();
            // Without it, commands in other tables only lack a note.
            self.table_lock = other_tables::announce(self.setting).ok().flatten();
            // The job has outlived its call, so from here on only the disk speaks for it.
            if self.record.outcome.is_some() && !self.job.is_durable() {
                self.sync_output();
            }
            let synced = self.job.make_durable();
            self.note_failure("The job's record could not be synced, so a power cut may lose it", synced);
            if self.plan.attended {
                // It may have been left suspended.
                self.sandbox.signal_command(Signal::CONT.as_raw());
            }
        }
    }
}
