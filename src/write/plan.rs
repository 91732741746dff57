//! What the writer's threads do: encode and compress in any order, and write each file in order.

use std::collections::VecDeque;
use std::io;

use super::block::{Block, Frames};
use crate::codec::{Container, Encoding, Packed};
use crate::memory::Allocated;
use crate::memory::buffer::Spares;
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
    spares: Spares,
    /// By shard. One that is being written to is away with its task.
    pub outputs: Vec<Option<Output<S>>>,
    to_encode: VecDeque<WriteTask<S>>,
    encoding_now: usize,
    pub encoded: InOrder<Allocated<Vec<Frames>>>,
    to_compress: VecDeque<WriteTask<S>>,
    /// One for each of the shards that are written side by side. Shards that follow each other share one.
    queues: Vec<Queue>,
    /// The queues whose next block can be written now.
    writable: VecDeque<usize>,
    /// The blocks that are submitted and not yet written.
    pub backlog: usize,
    /// The first failure and its shard. No write starts after it.
    pub failure: Option<(usize, io::Error)>,
    full_blocks: usize,
}

#[derive(Default)]
struct Queue {
    blocks: InOrder<(Address, Allocated<Packed>)>,
    /// Whether it is among the writable ones, or one of its blocks is being written.
    is_busy: bool,
}

/// Appends whole frames to a buffer.
pub(crate) type Encode = Box<dyn FnOnce(&mut Vec<u8>) -> Allocated + Send>;

pub(super) enum WriteTask<S> {
    /// With the number of shards to deal the frames to.
    Encode(Encode, usize, Spares, Ticket),
    Compress {
        encoding: Encoding,
        history: Vec<u8>,
        block: Block,
        spares: Spares,
        address: Address,
        ticket: Ticket,
    },
    Write(Output<S>, Address, Allocated<Packed>),
}

pub(super) enum WriteDone<S> {
    Encoded(Ticket, Allocated<Vec<Frames>>),
    Compressed(Ticket, Address, Allocated<Packed>),
    Written(Output<S>, usize, io::Result<()>),
}

impl<S: Sink> WritePlan<S> {
    /// For `width` shards side by side.
    pub(super) fn new(encoding: Encoding, width: usize, spares: Spares) -> Self {
        Self {
            encoding,
            spares,
            outputs: Vec::new(),
            to_encode: VecDeque::new(),
            encoding_now: 0,
            encoded: InOrder::default(),
            to_compress: VecDeque::new(),
            queues: (0..width).map(|_| Queue::default()).collect(),
            writable: VecDeque::new(),
            backlog: 0,
            failure: None,
            full_blocks: 0,
        }
    }

    pub(super) fn submit(&mut self, address: Address, history: Vec<u8>, block: Block) {
        self.full_blocks += usize::from(address.then == Then::Continue);
        self.backlog += 1;
        let (encoding, spares, ticket) =
            (self.encoding, self.spares.clone(), self.queue(address.shard).blocks.ticket());
        let is_work = encoding.compresses() || !block.is_in_one_piece();
        let task = WriteTask::Compress { encoding, history, block, spares, address, ticket };
        if is_work { self.to_compress.push_back(task) } else { self.finish(Self::run(task)) }
    }

    pub(super) fn submit_encode(&mut self, encode: Encode) {
        let (width, ticket) = (self.queues.len(), self.encoded.ticket());
        self.to_encode.push_back(WriteTask::Encode(encode, width, self.spares.clone(), ticket));
    }

    /// Drops the encoding that has not started, and returns whether none is running.
    pub(super) fn abandon_encoding(&mut self) -> bool {
        self.to_encode.clear();
        self.encoded.clear();
        self.encoding_now == 0
    }

    fn queue(&mut self, shard: usize) -> &mut Queue {
        let width = self.queues.len();
        &mut self.queues[shard % width]
    }

    fn note_if_writable(&mut self, shard: usize) {
        let queue = self.queue(shard);
        if !queue.is_busy && queue.blocks.front().is_some() {
            queue.is_busy = true;
            self.writable.push_back(shard);
        }
    }
}

impl<S: Sink> Plan for WritePlan<S> {
    type Task = WriteTask<S>;
    type Done = WriteDone<S>;

    fn next_task(&mut self) -> Option<WriteTask<S>> {
        if self.failure.is_some() {
            return None;
        }
        if let Some(shard) = self.writable.pop_front() {
            let (address, block) = self.queue(shard).blocks.pop().expect("the queue is writable");
            let output = self.outputs[address.shard].take().expect("no other write is under way");
            return Some(WriteTask::Write(output, address, block));
        }
        self.to_compress
            .pop_front()
            .or_else(|| self.to_encode.pop_front().inspect(|_| self.encoding_now += 1))
    }

    fn run(task: WriteTask<S>) -> WriteDone<S> {
        match task {
            WriteTask::Encode(encode, width, spares, ticket) => {
                let mut buffer = spares.empty();
                WriteDone::Encoded(ticket, encode(&mut buffer).and_then(|()| Frames::deal(buffer, width)))
            }
            WriteTask::Compress { encoding, history, block, spares, address, ticket } => {
                let packed = block.join(&spares).and_then(|data| encoding.compress(&history, data));
                WriteDone::Compressed(ticket, address, packed)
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
            WriteDone::Compressed(ticket, address, block) => {
                self.queue(address.shard).blocks.put(ticket, (address, block));
                self.note_if_writable(address.shard);
            }
            WriteDone::Written(output, shard, outcome) => {
                (self.queue(shard).is_busy, self.backlog) = (false, self.backlog - 1);
                self.note_if_writable(shard);
                self.outputs[shard] = Some(output);
                self.failure = self.failure.take().or(outcome.err().map(|error| (shard, error)));
            }
        }
    }

    /// Dealt to many shards, several megabytes may be encoded before any block is full.
    fn is_worth_threads(&self) -> bool {
        self.full_blocks >= 2 || self.encoded.len() > 2
    }
}
