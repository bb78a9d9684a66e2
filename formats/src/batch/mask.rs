//! Testing many values at once.

use arrow_buffer::BooleanBuffer;

/// Which values pass a test.
///
/// ```
/// let mask = brimful_formats::mask_of(&[3, 8, 5], |value| value > 4);
/// assert_eq!(Vec::from_iter(mask.set_indices()), [1, 2]);
/// ```
#[inline(always)]
pub fn mask_of<T: Copy>(values: &[T], passes: impl Fn(T) -> bool) -> BooleanBuffer {
    let mut bits = Vec::with_capacity(values.len().div_ceil(64) * 8);
    // The results go through bytes, in which the compiler makes several side by side.
    for chunk in values.chunks(64) {
        let mut bytes = [0; 64];
        bytes.iter_mut().zip(chunk).for_each(|(byte, &value)| *byte = u8::from(passes(value)));
        let gather = |eight: &[u8; 8]| (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        bits.extend(bytes.as_chunks().0.iter().map(gather));
    }
    BooleanBuffer::new(bits.into(), 0, values.len())
}
