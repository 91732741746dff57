//! Pictures by any spec. A panic stops the fuzzer even where the wrapper would have caught it.
#![no_main]

use tfrecord_rs::fuzzing::decode_picture;

/// Larger pictures are valid, but would take all the time.
const MOST_PIXELS: usize = 1 << 18;

// The choices come last, so that any picture with a few more bytes is a good seed.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((data, choices)) = input.split_last_chunk() else { return };
    if imagesize::blob_size(data).is_ok_and(|size| size.width.saturating_mul(size.height) > MOST_PIXELS) {
        return;
    }
    let choices = u32::from_le_bytes(*choices);
    decode_picture(data, choices, choices.into());
});
