//! Numbers with a currency or percent sign.

use bstr::ByteSlice;

fn is_unit(sign: char) -> bool {
    matches!(sign, '%' | '‰' | '$' | '¢'..='¥' | '฿' | '\u{20A0}'..='\u{20C0}')
}

/// If `text` has a unit at either end, whether a minus stands before that, and the rest.
pub fn without_unit(text: &[u8]) -> Option<(bool, &[u8])> {
    let text = text.trim_ascii();
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    // As in `US$` and `R$`.
    let country = unsigned.iter().take(3).position(|&byte| byte == b'$');
    let country = country.filter(|&len| unsigned[..len].iter().all(u8::is_ascii_uppercase)).unwrap_or(0);
    let (is_negative, number) = match (bstr::decode_utf8(&unsigned[country..]), bstr::decode_last_utf8(text)) {
        ((Some(sign), len), _) if is_unit(sign) => (unsigned.len() < text.len(), &unsigned[country + len..]),
        (_, (Some(sign), len)) if is_unit(sign) => (false, &text[..text.len() - len]),
        _ => return None,
    };
    Some((is_negative, number.trim()))
}
