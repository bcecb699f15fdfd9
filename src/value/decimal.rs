//! Exact decimals with MySQL's rounding and its hidden digits of division.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};

use dashu_int::IBig;
use dashu_int::ops::UnsignedAbs;

/// MySQL computes in words of nine digits.
const WORD_DIGITS: u32 = 9;

/// `units / 10^scale`. Numbers of up to 38 digits need no allocation.
#[derive(Clone, Debug, Default)]
pub struct Decimal {
    units: IBig,
    scale: u32,
}

fn power_of_ten(exponent: u32) -> IBig {
    10u128.checked_pow(exponent).map_or_else(|| IBig::from(10).pow(exponent as usize), IBig::from)
}

impl Decimal {
    pub fn new(units: IBig, scale: u32) -> Self {
        Decimal { units, scale }
    }

    /// Reads `[+-]digits[.digits]` and nothing else.
    pub fn parse(text: &[u8]) -> Option<Decimal> {
        let negative = text.first() == Some(&b'-');
        let unsigned = text.strip_prefix(b"-").or_else(|| text.strip_prefix(b"+")).unwrap_or(text);
        let point = unsigned.iter().position(|byte| *byte == b'.').unwrap_or(unsigned.len());
        let (whole, fraction) = (&unsigned[..point], unsigned.get(point + 1..).unwrap_or_default());
        let count = whole.len() + fraction.len();
        let digits = whole.iter().chain(fraction);
        if !(1..=200).contains(&count) || !digits.clone().all(u8::is_ascii_digit) {
            return None;
        }
        let units = if count <= 19 {
            IBig::from(digits.fold(0u64, |sum, digit| sum * 10 + u64::from(digit - b'0')))
        } else {
            digits.fold(IBig::ZERO, |sum, digit| sum * 10u8 + (digit - b'0'))
        };
        Some(Decimal { units: if negative { -units } else { units }, scale: fraction.len() as u32 })
    }

    pub fn units(&self) -> &IBig {
        &self.units
    }

    pub fn scale(&self) -> u32 {
        self.scale
    }

    pub fn is_zero(&self) -> bool {
        self.units.is_zero()
    }

    pub fn is_negative(&self) -> bool {
        self.units < IBig::ZERO
    }

    /// Whether it has more than `digits` digits before the point.
    pub fn exceeds(&self, digits: u32) -> bool {
        let small = digits >= 39 && i128::try_from(&self.units).is_ok();
        !small && IBig::from((&self.units).unsigned_abs()) >= power_of_ten(digits + self.scale)
    }

    /// Pads to `scale`, or rounds to it with halves away from zero.
    pub fn rescaled(&self, scale: u32) -> Decimal {
        let units = match scale.cmp(&self.scale) {
            Ordering::Equal => self.units.clone(),
            Ordering::Greater => &self.units * power_of_ten(scale - self.scale),
            Ordering::Less => {
                let divisor = power_of_ten(self.scale - scale);
                (&self.units + &divisor / 2u8 * self.units.signum()) / divisor
            }
        };
        Decimal { units, scale }
    }

    /// Drops trailing zeros, down to `least` digits after the point.
    pub fn trimmed(mut self, least: u32) -> Decimal {
        let ten = IBig::from(10);
        while self.scale > least && (&self.units % &ten).is_zero() {
            self.units /= &ten;
            self.scale -= 1;
        }
        self
    }

    /// The quotient, cut where MySQL cuts it: at the end of the word that holds the last visible digit.
    /// `increment` is `div_precision_increment`.
    pub fn divided(&self, divisor: &Decimal, increment: u32) -> Option<Decimal> {
        let padded = self.scale.next_multiple_of(WORD_DIGITS) + divisor.scale.next_multiple_of(WORD_DIGITS);
        let scale = padded.max(self.scale + divisor.scale + increment).next_multiple_of(WORD_DIGITS);
        let dividend = &self.units * power_of_ten(scale + divisor.scale - self.scale);
        (!divisor.is_zero()).then(|| Decimal { units: dividend / &divisor.units, scale })
    }

    pub fn remainder(&self, divisor: &Decimal) -> Option<Decimal> {
        (!divisor.is_zero()).then(|| self.aligned(divisor, |left, right| left % right))
    }

    /// The value, if it is a whole number that fits.
    pub fn to_int(&self) -> Option<i128> {
        let whole = self.rescaled(0);
        if whole == *self { i128::try_from(whole.units).ok() } else { None }
    }

    pub fn to_double(&self) -> f64 {
        match i64::try_from(&self.units) {
            // Both operands are exact, so the one division rounds correctly.
            Ok(units) if units.unsigned_abs() < 1 << 53 && self.scale <= 15 => {
                units as f64 / 10u64.pow(self.scale) as f64
            }
            _ => self.to_string().parse().unwrap_or_default(),
        }
    }

    fn aligned(&self, other: &Decimal, operate: impl FnOnce(&IBig, &IBig) -> IBig) -> Decimal {
        let scale = self.scale.max(other.scale);
        let units = if self.scale == other.scale {
            operate(&self.units, &other.units)
        } else {
            operate(&self.rescaled(scale).units, &other.rescaled(scale).units)
        };
        Decimal { units, scale }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        if self.is_negative() {
            out.push(b'-');
        }
        let (start, scale) = (out.len(), self.scale as usize);
        let magnitude = (&self.units).unsigned_abs();
        match u64::try_from(&magnitude) {
            Ok(small) => out.extend_from_slice(itoa::Buffer::new().format(small).as_bytes()),
            Err(_) => out.extend_from_slice(magnitude.to_string().as_bytes()),
        }
        let missing = (scale + 1).saturating_sub(out.len() - start);
        out.splice(start..start, std::iter::repeat_n(b'0', missing));
        if scale > 0 {
            out.insert(out.len() - scale, b'.');
        }
    }
}

impl From<i128> for Decimal {
    fn from(number: i128) -> Self {
        Decimal { units: number.into(), scale: 0 }
    }
}

impl Add for &Decimal {
    type Output = Decimal;
    fn add(self, other: &Decimal) -> Decimal {
        self.aligned(other, |left, right| left + right)
    }
}

impl Sub for &Decimal {
    type Output = Decimal;
    fn sub(self, other: &Decimal) -> Decimal {
        self.aligned(other, |left, right| left - right)
    }
}

impl Mul for &Decimal {
    type Output = Decimal;
    fn mul(self, other: &Decimal) -> Decimal {
        Decimal { units: &self.units * &other.units, scale: self.scale + other.scale }
    }
}

impl Neg for Decimal {
    type Output = Decimal;
    fn neg(self) -> Decimal {
        Decimal { units: -self.units, scale: self.scale }
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        (self - other).units.cmp(&IBig::ZERO)
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decimal(text: &str) -> Decimal {
        Decimal::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn division_keeps_hidden_digits() {
        let third = decimal("1").divided(&decimal("3"), 4).unwrap();
        assert_eq!(third.to_string(), "0.333333333");
        assert_eq!((&third * &decimal("3")).rescaled(4).to_string(), "1.0000");
        assert_eq!(decimal("2.00").divided(&decimal("0.3"), 4).unwrap().to_string(), "6.666666666666666666");
        assert_eq!(third.divided(&decimal("0.0"), 4), None);
    }

    #[test]
    fn halves_round_away_from_zero() {
        for (text, rounded) in [("0.125", "0.13"), ("-0.125", "-0.13"), ("-0.004", "0.00"), ("7", "7.00")] {
            assert_eq!(decimal(text).rescaled(2).to_string(), rounded);
        }
    }
}
