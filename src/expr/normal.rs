//! The standard normal distribution, to about 15 digits far into the tails.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, TAU};

/// The coefficients of a numerator and a denominator, from the constant term up.
type Ratio = [(f64, f64); 8];

// From Wichura's algorithm AS 241, Applied Statistics 37 (1988).
const CENTRE: Ratio = [
    (3.3871328727963665, 1.0),
    (133.14166789178438, 42.31333070160091),
    (1971.5909503065513, 687.1870074920579),
    (13731.69376550946, 5394.196021424751),
    (45921.95393154987, 21213.794301586597),
    (67265.7709270087, 39307.89580009271),
    (33430.57558358813, 28729.085735721943),
    (2509.0809287301227, 5226.495278852854),
];
const NEAR_TAIL: Ratio = [
    (1.4234371107496835, 1.0),
    (4.630337846156546, 2.053191626637759),
    (5.769497221460691, 1.6763848301838038),
    (3.6478483247632045, 0.6897673349851),
    (1.2704582524523684, 0.14810397642748008),
    (0.2417807251774506, 0.015198666563616457),
    (0.022723844989269184, 0.0005475938084995345),
    (0.0007745450142783414, 1.0507500716444169e-9),
];
const FAR_TAIL: Ratio = [
    (6.657904643501103, 1.0),
    (5.463784911164114, 0.599832206555888),
    (1.7848265399172913, 0.1369298809227358),
    (0.29656057182850487, 0.014875361290850615),
    (0.026532189526576124, 0.0007868691311456133),
    (0.0012426609473880784, 1.8463183175100548e-5),
    (2.7115555687434876e-5, 1.421511758316446e-7),
    (2.0103343992922881e-7, 2.0442631033899397e-15),
];

fn ratio(coefficients: &Ratio, at: f64) -> f64 {
    let step = |(above, below): (f64, f64), next: &(f64, f64)| (above * at + next.0, below * at + next.1);
    let (above, below) = coefficients.iter().rev().fold((0.0, 0.0), step);
    above / below
}

/// The probability of a value below `z`.
pub(crate) fn probability(z: f64) -> f64 {
    /// What 1/√2 has beyond its nearest float.
    const REST_OF_SCALE: f64 = -4.833646656726457e-17;
    let scaled = -z * FRAC_1_SQRT_2;
    // The lower tail magnifies the rounding of `scaled` by z², so a step along the slope makes up for it.
    let correction = if (-40.0..-1.0).contains(&z) {
        let rounding = (-z).mul_add(FRAC_1_SQRT_2, -scaled) - z * REST_OF_SCALE;
        rounding * FRAC_2_SQRT_PI * (-scaled * scaled).exp()
    } else {
        0.0
    };
    (libm::erfc(scaled) - correction) / 2.0
}

/// The value that has probability `p` below it.
pub(crate) fn quantile(p: f64) -> f64 {
    let offset = p - 0.5;
    if offset.abs() <= 0.425 {
        return offset * ratio(&CENTRE, 0.180625 - offset * offset);
    }
    tail_distance(p.min(1.0 - p).ln()).copysign(offset)
}

/// How far from 0 a tail begins whose probability, of 0.075 or less, has this natural logarithm.
pub(crate) fn tail_distance(logarithm: f64) -> f64 {
    match (-logarithm).sqrt() {
        root @ ..=5.0 => ratio(&NEAR_TAIL, root - 1.6),
        root @ ..=27.0 => ratio(&FAR_TAIL, root - 5.0),
        root if !root.is_finite() => root,
        // Past the range of AS 241, the asymptotic series of the tail is solved for z² by iteration.
        _ => {
            let improved = |square: f64, _| {
                let series = [9.0, 7.0, 5.0, 3.0, 1.0].iter().fold(1.0, |rest, odd| 1.0 - odd * rest / square);
                -2.0 * logarithm - (TAU * square / (series * series)).ln()
            };
            (0..6).fold(-2.0 * logarithm, improved).sqrt()
        }
    }
}
