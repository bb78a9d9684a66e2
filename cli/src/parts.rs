//! Byte strings in a row, each after its length. That is one byte, or 255 and a `u32`.

const LONG: u8 = u8::MAX;

/// Appends the part that `write` appends.
#[inline(always)]
pub fn push_part<T>(bytes: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let header = bytes.len();
    bytes.push(0);
    let result = write(bytes);
    let len = bytes.len() - header - 1;
    bytes[header] = len.min(LONG.into()) as u8;
    if len >= LONG.into() {
        bytes.splice(header + 1..header + 1, (len as u32).to_le_bytes());
    }
    result
}

/// The parts in order.
#[inline]
pub fn parts(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || {
        let len = match *bytes.split_off_first()? {
            LONG => u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize,
            len => len.into(),
        };
        bytes.split_off(..len)
    })
}
