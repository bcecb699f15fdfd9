//! Packets on a socket, and the fields inside them. Both ends of the proxy use this, and a payload is read
//! where it lies in the buffer: relaying a row allocates nothing.

use std::io;
use std::ops::Range;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

/// The largest packet that MySQL can be set to allow.
pub const MAX_PACKET: usize = 1 << 30;
const HEADER: usize = 4;
const MAX_FRAME: usize = 0xff_ffff;
const FIRST_READ: usize = 4 << 10;
/// A buffer is filled, or flushed, in steps of this size, and gives up what it has beyond twice this.
const STEP: usize = 64 << 10;

pub struct PacketReader {
    socket: OwnedReadHalf,
    buffer: BytesMut,
    /// The current packet's place in the buffer, unless it came in several frames.
    current: Range<usize>,
    joined: Vec<u8>,
    is_joining: bool,
    read_size: usize,
    pub sequence: u8,
    pub limit: usize,
    /// Bytes read since this was last reset.
    pub received: u64,
}

pub struct PacketWriter {
    socket: OwnedWriteHalf,
    buffer: Vec<u8>,
    sent: usize,
    pub sequence: u8,
}

impl PacketReader {
    pub fn pair(socket: TcpStream, limit: usize) -> io::Result<(PacketReader, PacketWriter)> {
        socket.set_nodelay(true)?;
        let (socket, write_half) = socket.into_split();
        let (buffer, current, joined, is_joining, sequence, received) = Default::default();
        Ok((
            PacketReader {
                socket,
                buffer,
                current,
                joined,
                is_joining,
                read_size: FIRST_READ,
                sequence,
                limit,
                received,
            },
            PacketWriter { socket: write_half, buffer: Vec::new(), sent: 0, sequence: 0 },
        ))
    }

    /// Moves to the next packet. Cancelling it loses nothing.
    #[inline]
    pub async fn advance(&mut self) -> io::Result<()> {
        while !self.try_advance()? {
            self.fill().await?;
        }
        Ok(())
    }

    /// Moves to the next packet if all of it has arrived.
    #[inline]
    pub fn try_advance(&mut self) -> io::Result<bool> {
        self.buffer.advance(std::mem::take(&mut self.current).end);
        if !self.is_joining && !self.joined.is_empty() {
            self.joined = Vec::new();
        }
        while let [low, middle, high, sequence, rest @ ..] = &self.buffer[..] {
            let length = u32::from_le_bytes([*low, *middle, *high, 0]) as usize;
            if self.joined.len() + length > self.limit {
                self.sequence = *sequence;
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let Some(frame) = rest.get(..length) else { break };
            self.sequence = *sequence;
            if length < MAX_FRAME && !self.is_joining {
                self.current = HEADER..HEADER + length;
                return Ok(true);
            }
            self.joined.extend_from_slice(frame);
            self.buffer.advance(HEADER + length);
            self.is_joining = length == MAX_FRAME;
            if !self.is_joining {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn fill(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() && self.buffer.try_reclaim(4 * STEP) {
            self.buffer = BytesMut::new();
        }
        self.buffer.reserve(self.read_size);
        let read = self.socket.read_buf(&mut self.buffer).await?;
        self.received += read as u64;
        self.read_size = if read >= self.read_size { (2 * read).min(STEP) } else { self.read_size };
        if read == 0 {
            Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed"))
        } else {
            Ok(())
        }
    }

    #[inline]
    pub fn payload(&self) -> &[u8] {
        if self.joined.is_empty() { &self.buffer[self.current.clone()] } else { &self.joined }
    }

    /// Whether the packet's first frame had the sequence number that a command must have.
    pub fn began_at_zero(&self) -> bool {
        self.sequence == (self.payload().len() / MAX_FRAME) as u8
    }

    /// The payload, and a future that ends if the peer hangs up meanwhile.
    pub fn payload_and_hangup(&mut self) -> (&[u8], impl Future<Output = ()>) {
        let payload =
            if self.joined.is_empty() { &self.buffer[self.current.clone()] } else { &self.joined[..] };
        let socket = &mut self.socket;
        (payload, async move {
            if matches!(socket.peek(&mut [0]).await, Ok(1..)) {
                std::future::pending::<()>().await;
            }
        })
    }

    /// Takes in what has arrived, without waiting. Fails if the peer has closed the connection.
    pub fn read_available(&mut self) -> io::Result<()> {
        loop {
            self.buffer.reserve(256);
            match self.socket.try_read_buf(&mut self.buffer) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(read) => self.received += read as u64,
                Err(error) => {
                    return if error.kind() == io::ErrorKind::WouldBlock { Ok(()) } else { Err(error) };
                }
            }
        }
    }
}

impl PacketWriter {
    /// Queues the packet that `write` appends.
    #[inline]
    pub fn packet(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.buffer.len();
        self.buffer.extend_from_slice(&[0; HEADER]);
        write(&mut self.buffer);
        let length = self.buffer.len() - start - HEADER;
        if length < MAX_FRAME {
            let header = self.header(length);
            return self.buffer[start..start + HEADER].copy_from_slice(&header);
        }
        let payload = self.buffer.split_off(start + HEADER);
        self.buffer.truncate(start);
        for frame in payload.chunks(MAX_FRAME).chain(length.is_multiple_of(MAX_FRAME).then_some(&[][..])) {
            let header = self.header(frame.len());
            self.buffer.extend_from_slice(&header);
            self.buffer.extend_from_slice(frame);
        }
    }

    fn header(&mut self, length: usize) -> [u8; HEADER] {
        let [low, middle, high, _] = (length as u32).to_le_bytes();
        self.sequence = self.sequence.wrapping_add(1);
        [low, middle, high, self.sequence.wrapping_sub(1)]
    }

    pub fn queued(&self) -> usize {
        self.buffer.len() - self.sent
    }

    pub fn is_full(&self) -> bool {
        self.buffer.len() >= STEP
    }

    /// Cancelling it loses nothing.
    pub async fn flush(&mut self) -> io::Result<()> {
        while self.queued() > 0 {
            self.sent += self.socket.write(&self.buffer[self.sent..]).await?;
        }
        self.sent = 0;
        self.buffer.clear();
        self.buffer.shrink_to(2 * STEP);
        Ok(())
    }
}

/// Reads the fields of a payload. Each method gives `None` if the payload ends too soon.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// A little-endian integer of up to eight bytes.
    #[inline]
    pub fn int(&mut self, width: usize) -> Option<u64> {
        Some(self.bytes(width)?.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
    }

    #[inline]
    pub fn length(&mut self) -> Option<u64> {
        match *self.0.split_off_first()? {
            small @ ..=0xfa => Some(small.into()),
            0xfc => self.int(2),
            0xfd => self.int(3),
            0xfe => self.int(8),
            _ => None,
        }
    }

    #[inline]
    pub fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.length()?;
        self.bytes(length.try_into().ok()?)
    }

    /// A cell of a text row; the inner `None` is NULL.
    #[inline]
    pub fn cell(&mut self) -> Option<Option<&'a [u8]>> {
        if *self.0.first()? == 0xfb { self.bytes(1).map(|_| None) } else { self.string().map(Some) }
    }
}

pub trait PutField {
    fn put_length(&mut self, length: u64);
    fn put_string(&mut self, bytes: &[u8]);
    /// Puts the string that `write` appends, without a copy if it is short.
    fn put_string_with(&mut self, write: impl FnOnce(&mut Vec<u8>));
}

impl PutField for Vec<u8> {
    #[inline]
    fn put_length(&mut self, length: u64) {
        let (marker, width) = match length {
            ..=0xfa => return self.push(length as u8),
            0xfb..=0xffff => (0xfc, 2),
            0x1_0000..=0xff_ffff => (0xfd, 3),
            _ => (0xfe, 8),
        };
        self.push(marker);
        self.extend_from_slice(&length.to_le_bytes()[..width]);
    }

    #[inline]
    fn put_string(&mut self, bytes: &[u8]) {
        self.put_length(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn put_string_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.len();
        self.push(0);
        write(self);
        match self.len() - start - 1 {
            short @ ..=0xfa => self[start] = short as u8,
            _ => {
                let long = self.split_off(start + 1);
                self.truncate(start);
                self.put_string(&long);
            }
        }
    }
}
