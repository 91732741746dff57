//! What the writer's threads do: encode and compress in any order, and write in order.

use std::collections::VecDeque;
use std::io;

use crate::codec::{Container, Encoding, Packed};
use crate::memory::Allocated;
use crate::memory::buffer::Buffer;
use crate::pool::{InOrder, Plan, Ticket};

/// Where one shard's bytes go. It is used by one thread at a time, but not always the same one.
pub(crate) trait Sink: Send + 'static {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()>;
    fn flush(&mut self) -> io::Result<()>;
    /// The last call.
    fn close(&mut self) -> io::Result<()>;
}

/// What to do with the sink after a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Then {
    Continue,
    Flush,
    Close,
}

#[derive(Clone, Copy)]
pub(super) struct Address {
    pub shard: usize,
    pub then: Then,
}

pub(super) struct Output<S> {
    pub sink: S,
    pub container: Container,
}

impl<S: Sink> Output<S> {
    fn write(&mut self, block: &Packed, then: Then) -> io::Result<()> {
        let header = self.container.before(block);
        let trailer = if then == Then::Close { self.container.end()? } else { Vec::new() };
        for bytes in [header, &block.bytes, &trailer].into_iter().filter(|bytes| !bytes.is_empty()) {
            self.sink.write(bytes)?;
        }
        match then {
            Then::Continue => Ok(()),
            Then::Flush => self.sink.flush(),
            Then::Close => self.sink.close(),
        }
    }
}

pub(super) struct WritePlan<S> {
    encoding: Encoding,
    /// By shard. The one that is being written to is away with its task.
    pub outputs: Vec<Option<Output<S>>>,
    to_encode: VecDeque<WriteTask<S>>,
    encoding_now: usize,
    pub encoded: InOrder<Allocated<Buffer>>,
    to_compress: VecDeque<WriteTask<S>>,
    compressed: InOrder<(Address, Allocated<Packed>)>,
    is_writing: bool,
    /// The first failure and its shard. Nothing is written after it.
    pub failure: Option<(usize, io::Error)>,
    full_blocks: usize,
}

/// Appends whole frames to a buffer.
pub(crate) type Encode = Box<dyn FnOnce(&mut Vec<u8>) -> Allocated + Send>;

pub(super) enum WriteTask<S> {
    Encode(Encode, Buffer, Ticket),
    Compress { encoding: Encoding, history: Vec<u8>, data: Buffer, address: Address, ticket: Ticket },
    Write(Output<S>, Address, Allocated<Packed>),
}

pub(super) enum WriteDone<S> {
    Encoded(Ticket, Allocated<Buffer>),
    Compressed(Ticket, Address, Allocated<Packed>),
    Written(Output<S>, usize, io::Result<()>),
}

impl<S> WritePlan<S> {
    pub(super) fn new(encoding: Encoding) -> Self {
        Self {
            encoding,
            outputs: Vec::new(),
            to_encode: VecDeque::new(),
            encoding_now: 0,
            encoded: InOrder::default(),
            to_compress: VecDeque::new(),
            compressed: InOrder::default(),
            is_writing: false,
            failure: None,
            full_blocks: 0,
        }
    }

    pub(super) fn submit(&mut self, address: Address, history: Vec<u8>, data: Buffer) {
        self.full_blocks += usize::from(address.then == Then::Continue);
        let (encoding, ticket) = (self.encoding, self.compressed.ticket());
        if encoding.compresses() {
            self.to_compress.push_back(WriteTask::Compress { encoding, history, data, address, ticket });
        } else {
            self.compressed.put(ticket, (address, encoding.compress(&history, data)));
        }
    }

    pub(super) fn submit_encode(&mut self, encode: Encode, buffer: Buffer) {
        self.to_encode.push_back(WriteTask::Encode(encode, buffer, self.encoded.ticket()));
    }

    /// Drops the encoding that has not started, and returns whether none is running.
    pub(super) fn abandon_encoding(&mut self) -> bool {
        self.to_encode.clear();
        self.encoded.clear();
        self.encoding_now == 0
    }

    /// The blocks that are submitted and not yet written.
    pub(super) fn backlog(&self) -> usize {
        self.compressed.len() + usize::from(self.is_writing)
    }
}

impl<S: Sink> Plan for WritePlan<S> {
    type Task = WriteTask<S>;
    type Done = WriteDone<S>;

    fn next_task(&mut self) -> Option<WriteTask<S>> {
        if self.failure.is_some() {
            return None;
        }
        if !self.is_writing
            && let Some((address, block)) = self.compressed.pop()
        {
            self.is_writing = true;
            let output = self.outputs[address.shard].take().expect("no other write is under way");
            return Some(WriteTask::Write(output, address, block));
        }
        self.to_compress
            .pop_front()
            .or_else(|| self.to_encode.pop_front().inspect(|_| self.encoding_now += 1))
    }

    fn run(task: WriteTask<S>) -> WriteDone<S> {
        match task {
            WriteTask::Encode(encode, mut buffer, ticket) => {
                WriteDone::Encoded(ticket, encode(&mut buffer).map(|()| buffer))
            }
            WriteTask::Compress { encoding, history, data, address, ticket } => {
                WriteDone::Compressed(ticket, address, encoding.compress(&history, data))
            }
            WriteTask::Write(mut output, address, block) => {
                let outcome =
                    block.map_err(io::Error::from).and_then(|block| output.write(&block, address.then));
                WriteDone::Written(output, address.shard, outcome)
            }
        }
    }

    fn finish(&mut self, done: WriteDone<S>) {
        match done {
            WriteDone::Encoded(ticket, frames) => {
                self.encoding_now -= 1;
                self.encoded.put(ticket, frames);
            }
            WriteDone::Compressed(ticket, address, block) => self.compressed.put(ticket, (address, block)),
            WriteDone::Written(output, shard, outcome) => {
                self.is_writing = false;
                self.outputs[shard] = Some(output);
                self.failure = self.failure.take().or(outcome.err().map(|error| (shard, error)));
            }
        }
    }

    fn is_worth_threads(&self) -> bool {
        self.full_blocks >= 2
    }
}
