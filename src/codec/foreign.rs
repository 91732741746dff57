//! Names what a file is when it is not a TFRecord file.

use super::detect::{HEAD_LEN, by_signature};
use crate::error::{Error, ErrorKind};

const LFS: Option<&str> = Some("run `git lfs pull` to fetch the real file");
const UNPACK: Option<&str> = Some("unpack it first");
const DECOMPRESS: Option<&str> = Some("decompress it first");

/// Offset, magic bytes, name and hint. None is so short that a cut header could pass for it by chance.
const SIGNATURES: &[(usize, &[u8], &str, Option<&str>)] = &[
    (0, b"version https://git-lfs", "a Git LFS pointer", LFS),
    (0, b"\x93NUMPY", "a NumPy .npy file", None),
    (0, b"PAR1", "a Parquet file", None),
    (0, b"ARROW1", "an Arrow IPC file", None),
    (0, b"Obj\x01", "an Avro file", None),
    (0, b"\x89HDF\r\n", "an HDF5 file", None),
    (0, b"SQLite format 3", "an SQLite database", None),
    (0, b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "a Riegeli or ArrayRecord file", None),
    (0, b"PK\x03\x04", "a ZIP archive", UNPACK),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", UNPACK),
    (257, b"ustar", "a tar archive", UNPACK),
    (0, b"\x04\x22\x4d\x18", "LZ4-compressed data", DECOMPRESS),
    (0, b"\x02\x21\x4c\x18", "LZ4-compressed data", DECOMPRESS),
    (0, b"\x89LZO\0\r\n", "LZO-compressed data", DECOMPRESS),
    (0, b"LZIP\x01", "lzip-compressed data", DECOMPRESS),
    (0, b"Rar!\x1a\x07", "a RAR archive", UNPACK),
    (0, b"\xff\x06\0\0sNaPpY", "data in Snappy's own frame format", DECOMPRESS),
    (0, b"\x89PNG\r\n", "a PNG image", None),
    (0, b"\xff\xd8\xff\xe0", "a JPEG image", None),
    (0, b"\xff\xd8\xff\xe1", "a JPEG image", None),
    (0, b"\xff\xd8\xff\xdb", "a JPEG image", None),
    (0, b"%PDF-", "a PDF document", None),
];

/// The error for a stream that starts with `head` and not with a valid header, if its format is known.
pub(crate) fn identify(head: &[u8]) -> Option<Error> {
    let head = &head[..head.len().min(HEAD_LEN)];
    let error = |what: &str, hint: Option<&str>| {
        hint.into_iter().fold(ErrorKind::NotTfRecord(what.to_owned()).into(), Error::with_hint)
    };
    let signed =
        SIGNATURES.iter().find(|(at, magic, ..)| head.get(*at..).is_some_and(|rest| rest.starts_with(magic)));
    let hint = "read it with compression=\"auto\", or decompress it once if it was compressed twice";
    (signed.map(|(.., what, hint)| error(what, *hint)))
        .or_else(|| Some(error(kind_of_text(head)?, None)))
        .or_else(|| Some(error(&format!("{}-compressed data", by_signature(head)?), Some(hint))))
}

pub(crate) fn kind_of_text(bytes: &[u8]) -> Option<&'static str> {
    let head = &bytes[..bytes.len().min(HEAD_LEN)];
    // A real header has a zero among its first five bytes, so fewer could be a cut one.
    let is_text = head.len() >= 5 && head.iter().all(|byte| *byte >= b' ' || byte.is_ascii_whitespace());
    if !is_text {
        let is_wide = |bom: &[u8], ascii: usize| {
            head.len() >= 16
                && head.starts_with(bom)
                && head[2..16].chunks(2).all(|unit| unit[ascii] != 0 && unit[1 - ascii] == 0)
        };
        return (is_wide(b"\xff\xfe", 0) || is_wide(b"\xfe\xff", 1)).then_some("UTF-16 text");
    }
    let text = String::from_utf8_lossy(head).to_lowercase();
    // Erased flash reads as 0xff, which is damage and not text.
    if text.chars().filter(|c| *c == char::REPLACEMENT_CHARACTER).count() > head.len() / 4 {
        return None;
    }
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let has_columns = |separator| text.lines().take(2).all(|line| line.contains(separator));
    Some(match text.chars().next() {
        Some('<') if text.contains("html") => "an HTML page, perhaps the error page of a failed download",
        Some('<') => "an XML document, perhaps the error reply of a failed download",
        Some('{' | '[') => "JSON text",
        Some(_) if [',', ';', '\t'].into_iter().any(has_columns) => "CSV text",
        _ => "plain text",
    })
}
