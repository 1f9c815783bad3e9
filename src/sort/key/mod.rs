//! Binary keys: bytes that compare as the values do.
//!
//! No key is the start of another, so keys can be put end to end. A descending one has its bytes inverted. The first
//! byte of a missing value is 0xFF or 0x00, which no other value has in either direction.
//!
//! | value | bytes |
//! | --- | --- |
//! | int | a byte for the sign and the length, then the fewest big-endian bytes |
//! | float | 0x80, then its bits, arranged to rise with the value |
//! | spelled number | a byte for the sign and the exponent, then the digits in pairs; exact at any size |
//! | text | if it spells a number, that and a tie-break; else 0xF0, the bytes with 0 and 1 escaped, and 0 |
//! | text in any order | its length, then the bytes |
//! | list | 0x02 before each item, then 0x01 |

mod columns;
mod lines;

use std::cmp::Ordering;
use std::fmt::NumBuffer;
use std::hint::select_unpredictable as select;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use wide::u8x16;

pub(crate) use self::columns::encode;
pub(crate) use self::lines::{KeyCell, encode_cells};
use crate::data::bytes::put_varint;
use crate::data::number::{self, Decimal, digit_pairs};
use crate::data::short::Short;
use crate::data::time::{Moment, parse_time};
use crate::data::{Form, Frame, Kind, List, MISSING_BOOL, MISSING_INT, Range, Shape, Slot, Texts};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Collation {
    /// Text that spells a number comes first, by value.
    #[default]
    Standard,
    /// Runs of digits go by value.
    Natural,
    Bytes,
    /// Any order will do, as long as equal values have equal keys.
    Unordered,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Order {
    pub collation: Collation,
    pub is_descending: bool,
    pub is_missing_first: bool,
}

impl Order {
    pub const ANY: Order = Order { collation: Collation::Unordered, is_descending: false, is_missing_first: false };

    fn missing(self) -> u8 {
        if self.is_missing_first { 0 } else { 0xFF }
    }
}

const ZERO: u8 = 0x70;
const TEXT: u8 = 0xF0;
/// An unordered text that is shorter than this starts with one more than its length.
const COUNTED: usize = TEXT as usize - 1;
/// Decimal exponents within this of 0 are told by a number's first byte alone.
const NEAR: i64 = 48;

#[inline(always)]
fn may_be_number(text: &[u8]) -> bool {
    matches!(text, [b'+'..=b'9', ..] | [b'I' | b'i', b'n', b'f', ..])
}

struct Encoder {
    values: Values,
    order: Order,
}

enum Values {
    Text(Texts, Spelling),
    Int(Arc<Vec<i64>>),
    Float(Arc<Vec<f64>>),
    Bool(Arc<Vec<u8>>),
    List(List, Box<Encoder>),
    Entity(Vec<Encoder>),
    Union(Vec<Encoder>),
}

#[derive(Clone, Copy)]
enum Spelling {
    Text(Collation),
    Int,
    Number,
    Bool,
    Time,
    Moment,
    Base64,
}

impl Encoder {
    fn new(shape: &Shape, order: Order, frame: &Frame) -> Encoder {
        let column = |slot: Slot| frame.get(slot);
        let values = match shape {
            Shape::Leaf(leaf) if leaf.form == Form::Native => match leaf.kind {
                Kind::Int => Values::Int(column(leaf.slot).ints()),
                Kind::Float => Values::Float(column(leaf.slot).floats()),
                _ => Values::Bool(column(leaf.slot).bools()),
            },
            Shape::Leaf(leaf) => {
                let spelling = match leaf.kind {
                    Kind::Int => Spelling::Int,
                    Kind::Float => Spelling::Number,
                    Kind::Bool => Spelling::Bool,
                    Kind::Time => Spelling::Time,
                    Kind::Datetime => Spelling::Moment,
                    Kind::Date => Spelling::Text(Collation::Bytes),
                    Kind::Bytes if order.collation != Collation::Unordered => Spelling::Base64,
                    _ => Spelling::Text(order.collation),
                };
                Values::Text(column(leaf.slot).texts(), spelling)
            }
            Shape::List(slot, item) => {
                let list = column(*slot).list();
                let item = Box::new(Encoder::new(item, order, &list.items));
                Values::List(list, item)
            }
            Shape::Entity(fields) => {
                Values::Entity(fields.iter().map(|(_, field)| Encoder::new(field, order, frame)).collect())
            }
            Shape::Union(members) => {
                // Numbers first, as in a text column, and whatever order the kinds were met in.
                let rank = |member: &&Shape| member.leaf().map(|leaf| (!leaf.kind.is_number(), leaf.kind.to_string()));
                let mut members: Vec<&Shape> = members.iter().collect();
                members.sort_by_key(|member| (member.leaf().is_none(), member.item().is_none(), rank(member)));
                Values::Union(members.into_iter().map(|member| Encoder::new(member, order, frame)).collect())
            }
        };
        Encoder { values, order }
    }

    /// Whether the value is present.
    #[inline(always)]
    fn write(&self, row: usize, out: &mut Vec<u8>) -> bool {
        let start = out.len();
        let is_present = match &self.values {
            Values::Text(texts, spelling) => {
                let range = texts.ranges[row];
                !range.is_missing() && write_spelled(&texts.bytes, range, *spelling, out)
            }
            Values::Int(values) => values[row] != MISSING_INT && write_int(values[row], out),
            Values::Float(values) => !values[row].is_nan() && write_fixed(float_rank(values[row]).to_be_bytes(), out),
            Values::Bool(values) => values[row] != MISSING_BOOL && write_fixed([values[row]], out),
            _ => return self.write_nested(row, out),
        };
        if !is_present {
            return self.write_missing(out);
        }
        if self.order.is_descending {
            invert(&mut out[start..]);
        }
        true
    }

    fn write_missing(&self, out: &mut Vec<u8>) -> bool {
        out.push(self.order.missing());
        false
    }

    fn write_nested(&self, row: usize, out: &mut Vec<u8>) -> bool {
        let (start, flip) = (out.len(), if self.order.is_descending { 0xFF } else { 0 });
        match &self.values {
            Values::List(list, item) if !list.range(row).is_empty() => {
                for index in list.range(row) {
                    out.push(2 ^ flip);
                    item.write(index, out);
                }
                out.push(1 ^ flip);
                return true;
            }
            Values::Entity(fields) => return fields.iter().fold(false, |any, field| field.write(row, out) | any),
            Values::Union(members) => {
                for (member, tag) in members.iter().zip(1u8..) {
                    out.push(tag ^ flip);
                    if member.write(row, out) {
                        return true;
                    }
                    out.truncate(start);
                }
            }
            _ => {}
        }
        self.write_missing(out)
    }
}

/// An unsigned number that rises with the float. Both zeros have the same.
#[inline(always)]
pub(crate) fn float_rank(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

pub(crate) fn float_of_rank(rank: u64) -> f64 {
    f64::from_bits(rank ^ ((!rank as i64 >> 63) as u64 | 1 << 63))
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

#[inline(always)]
fn write_fixed<const N: usize>(bytes: [u8; N], out: &mut Vec<u8>) -> bool {
    out.push(0x80);
    out.extend_from_slice(&bytes);
    true
}

/// The key, first byte lowest, and its length.
#[inline(always)]
fn int_key(value: i64) -> (u128, usize) {
    let length = (71 - (value ^ (value >> 63)).leading_zeros() as usize) / 8;
    let first = if value < 0 { 0x7F - length as u8 } else { 0x80 + length as u8 };
    (u128::from((value as u64).unbounded_shl(64 - 8 * length as u32).swap_bytes()) << 8 | u128::from(first), 1 + length)
}

#[inline(always)]
pub(crate) fn write_int(value: i64, out: &mut Vec<u8>) -> bool {
    let (key, length) = int_key(value);
    let end = out.len() + length;
    out.extend_from_slice(&key.to_le_bytes());
    out.truncate(end);
    true
}

/// False, with nothing written, for a text that is not of its kind. The reader or a kernel has reported that.
#[inline(always)]
fn write_spelled(bytes: &[u8], range: Range, spelling: Spelling, out: &mut Vec<u8>) -> bool {
    let text = &bytes[range.start as usize..range.end as usize];
    match spelling {
        Spelling::Text(Collation::Unordered) => {
            out.push(text.len().min(COUNTED) as u8 + 1);
            if text.len() >= COUNTED {
                put_varint(out, text.len() as u64);
            }
            range.append_to(bytes, out);
        }
        Spelling::Text(Collation::Standard) if may_be_number(text) => {
            write_maybe_number(bytes, range, out);
        }
        Spelling::Text(Collation::Standard | Collation::Bytes) => write_text(bytes, range, out),
        Spelling::Text(Collation::Natural) => write_natural(bytes, range, out),
        Spelling::Int => return number::int_at(bytes, range).is_some_and(|value| write_int(value, out)),
        Spelling::Number => return Decimal::parse(text).map(|number| write_number(&number, out)).is_some(),
        Spelling::Bool => return number::parse_bool(text).is_some_and(|value| write_fixed([value.into()], out)),
        Spelling::Base64 => write_base64(text, out),
        Spelling::Time => {
            let since_midnight = |time: jiff::civil::Time| time.duration_since(jiff::civil::Time::midnight());
            return parse_time(text).is_some_and(|time| write_int(since_midnight(time).as_nanos() as i64, out));
        }
        Spelling::Moment => {
            let Some(instant) = Moment::parse(text).map(Moment::instant) else { return false };
            write_int(instant.as_nanos().div_euclid(1_000_000_000) as i64, out);
            write_int(instant.as_nanos().rem_euclid(1_000_000_000) as i64, out);
        }
    }
    true
}

#[inline(always)]
fn needs_escapes(bytes: &[u8], range: Range) -> bool {
    let (start, length) = (range.start as usize, range.length());
    match bytes.get(start..).and_then(<[u8]>::first_chunk) {
        Some(&block) if length <= 16 => {
            let low = (u8x16::from_array(block) & u8x16::splat(0xFE)).simd_eq(u8x16::splat(0));
            (low.to_bitmask().trailing_zeros() as usize) < length
        }
        _ => range.of(bytes).is_some_and(|text| memchr::memchr2(0, 1, text).is_some()),
    }
}

#[inline(always)]
fn write_text(bytes: &[u8], range: Range, out: &mut Vec<u8>) {
    out.push(TEXT);
    if needs_escapes(bytes, range) {
        range.of(bytes).unwrap_or_default().iter().for_each(|&byte| write_escaped(byte, out));
    } else {
        range.append_to(bytes, out);
    }
    out.push(0);
}

/// By the bytes that it stands for, which have another order than its letters.
#[inline(never)]
fn write_base64(text: &[u8], out: &mut Vec<u8>) {
    let bytes = BASE64_STANDARD.decode(text).unwrap_or_else(|_| text.to_vec());
    write_text(&bytes, Range::new(0, bytes.len()), out);
}

fn write_escaped(byte: u8, out: &mut Vec<u8>) {
    if byte < 2 { out.extend([1, byte + 1]) } else { out.push(byte) }
}

/// Spellings of one number go by their bytes. The plain spelling of a whole number, the usual one, needs one byte.
fn write_maybe_number(bytes: &[u8], range: Range, out: &mut Vec<u8>) {
    const PLAIN: u8 = 2;
    let text = &bytes[range.start as usize..range.end as usize];
    if let [tens @ b'1'..=b'9', rest @ ..] = text
        && let [] | [b'0'..=b'9'] = rest
    {
        let pair = (tens - b'0') * 10 + rest.first().map_or(0, |ones| ones - b'0');
        return out.extend([ZERO + (NEAR + 2) as u8 + text.len() as u8, 2 * pair, PLAIN]);
    }
    let Some(number) = Decimal::parse(text) else { return write_text(bytes, range, out) };
    write_number(&number, out);
    let mut plain = NumBuffer::new();
    match number.to_int().map_or(Ordering::Greater, |value| text.cmp(value.format_into(&mut plain).as_bytes())) {
        Ordering::Equal => out.push(PLAIN),
        side => {
            out.push(PLAIN.wrapping_add_signed(side as i8));
            out.extend_from_slice(text);
            out.push(0);
        }
    }
}

#[inline]
fn write_number(number: &Decimal, out: &mut Vec<u8>) {
    if number.is_zero() {
        return out.push(ZERO);
    }
    let step = (number.exponent.clamp(-NEAR - 1, NEAR + 1) + NEAR + 2) as u8;
    out.push(if number.is_negative { ZERO - step } else { ZERO + step });
    let start = out.len();
    if number.exponent.abs() > NEAR {
        write_int(number.exponent, out);
    }
    // The lowest bit of a pair says that another follows.
    let mut digits = number.each_digit();
    while let Some(tens) = digits.next() {
        out.push((tens * 10 + digits.next().unwrap_or(0)) * 2 + 1);
    }
    if let Some(last) = out.last_mut().filter(|_| number.digit_count() > 0) {
        *last -= 1;
    }
    if number.is_negative {
        invert(&mut out[start..]);
    }
}

/// What [`write_number`] gives, first byte lowest, with its length in the highest. Zero if that takes a closer look.
#[inline(always)]
fn short_key(number: Short) -> u64 {
    let zeros = u64::from(number.digits.trailing_zeros() / 8);
    let (digits, exponent) = (number.digits >> (8 * zeros % 64), number.power + 8 - zeros as i64);
    let count: u64 = [0, 16, 32, 48].into_iter().map(|shift| u64::from(digits >> shift != 0)).sum();
    let pairs = digit_pairs(digits);
    let pairs = pairs | pairs >> 8;
    let pairs = (pairs & 0xFFFF | pairs >> 16 & 0xFFFF_0000) << 1 | 0x0101_0101 >> (40 - 8 * count);
    let step = select(digits == 0, 0, exponent + NEAR + 2);
    let first = (i64::from(ZERO) + select(number.is_negative, -step, step)) as u64;
    let key = (1 + count) << 56 | select(number.is_negative, pairs ^ 0xFFFF_FFFF, pairs) << 8 | first;
    select(number.is_valid & (exponent.abs() <= NEAR), key, 0)
}

fn write_natural(bytes: &[u8], range: Range, out: &mut Vec<u8>) {
    out.push(TEXT);
    let text = range.of(bytes).unwrap_or_default();
    for run in text.chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            out.push(b'0');
            write_int(digits.len() as i64, out);
            out.extend_from_slice(digits);
        } else {
            run.iter().for_each(|&byte| write_escaped(byte, out));
        }
    }
    out.push(0);
    // `chr01` and `chr1` are still two values.
    write_text(bytes, range, out);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::short::map_shorts;
    use crate::data::{Leaf, Repr, Slots};

    fn keys(kind: Kind, order: Order, values: &[String]) -> Texts {
        let slot = Slots::default().add(Repr::Text);
        let frame =
            Frame::new(values.len()).with(slot, values.iter().map(|value| Some(value.as_bytes())).collect::<Texts>());
        encode(&[(Leaf { form: Form::Spelled, ..Leaf::computed(slot, kind) }.into(), order)], &frame, false)
    }

    #[test]
    fn a_key_does_not_depend_on_the_rest_of_its_batch() {
        let long = "x".repeat(300);
        let odd = ["\u{1}", "7", "-9223372036854775808", &long];
        let texts = (Kind::Text, ["", "gene", &long[..238]]);
        for (kind, usual) in [texts, (Kind::Int, ["0", "-300", "123456789012"]), (Kind::Float, ["0.0", "-3e-9", "1.5"])]
        {
            for order in [Order::ANY, Order::default(), Order { is_descending: true, ..Order::default() }] {
                let usual = usual.map(String::from);
                let alone = keys(kind.clone(), order, &usual);
                let mixed = keys(kind.clone(), order, &[&usual[..], &odd.map(String::from)].concat());
                assert!(alone.iter().eq(mixed.iter().take(usual.len())), "{kind} in {order:?}");
            }
        }
    }

    #[test]
    fn a_short_number_has_the_key_of_any_other_spelling() {
        let mut random = fastrand::Rng::with_seed(4);
        let pieces = ["0", "00", "1", "7", "99", "305", "-", ".", ".", "e", "E-", "e+4", "e-5"];
        let mut text = || (0..random.usize(..7)).map(|_| *random.choice(&pieces).unwrap()).collect::<String>();
        let texts: Vec<String> = (0..100_000).map(|_| text()).collect();
        let keys = map_shorts(&texts.iter().map(|text| Some(text.as_bytes())).collect(), short_key);
        assert!(keys.iter().filter(|&&key| key != 0).count() > 10_000);
        for (text, key) in texts.iter().zip(keys).filter(|&(_, key)| key != 0) {
            let mut wanted = Vec::new();
            write_number(&Decimal::parse(text.as_bytes()).unwrap(), &mut wanted);
            assert_eq!(key.to_le_bytes()[..(key >> 56) as usize], wanted, "{text}");
        }
    }

    #[test]
    fn keys_compare_as_their_values_do() {
        let mut random = fastrand::Rng::with_seed(3);
        let pieces =
            ["0", "0", "1", "1", "9", "25", "-", ".", "e", "e-", "e400", "+", "a", "\0", "\u{1}", "Inf", "123456789"];
        let texts: Vec<String> =
            (0..700).map(|_| (0..random.usize(..5)).map(|_| *random.choice(&pieces).unwrap()).collect()).collect();
        let by_value = |left: &String, right: &String| number::compare_spelled(left.as_bytes(), right.as_bytes());
        let numbers: Vec<String> = texts.iter().filter(|text| by_value(text, text).is_some()).cloned().collect();
        let ints: Vec<String> = (0..300).map(|_| (random.i64(..) >> random.u32(..64)).to_string()).collect();
        for (kind, values) in [(Kind::Text, texts), (Kind::Float, numbers), (Kind::Int, ints)] {
            for is_descending in [false, true] {
                let keys = keys(kind.clone(), Order { is_descending, ..Order::default() }, &values);
                for (left, left_key) in values.iter().zip(keys.iter()) {
                    for (right, right_key) in values.iter().zip(keys.iter()) {
                        let is_text = |text| by_value(text, text).is_none();
                        let mut wanted = by_value(left, right).unwrap_or(is_text(left).cmp(&is_text(right)));
                        if kind == Kind::Text {
                            wanted = wanted.then(left.cmp(right));
                        }
                        let wanted = if is_descending { wanted.reverse() } else { wanted };
                        assert_eq!(left_key.cmp(&right_key), wanted, "{left:?} and {right:?} as {kind}");
                        assert!(wanted.is_eq() || !left_key.unwrap().starts_with(right_key.unwrap()));
                    }
                }
            }
        }
    }
}
