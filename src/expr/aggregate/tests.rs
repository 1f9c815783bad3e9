//! No accumulator's result depends on how tasks were shared among workers, or on the order of merging.

use super::*;
use crate::data::{Repr, Slots, Texts};

const GROUPS: usize = 5;

fn shown(column: &Column, item: Slot) -> String {
    match column {
        Column::List(list) => format!("{:?} {}", list.offsets, shown(list.items.get(item), item)),
        Column::Text(texts) => {
            format!("{:?}", texts.iter().map(|text| text.map(String::from_utf8_lossy)).collect::<Vec<_>>())
        }
        other => format!("{other:?}"),
    }
}

#[test]
fn any_split_gives_the_result_of_the_whole() {
    let mut slots = Slots::default();
    let [value, key, item] = [(); 3].map(|()| slots.add(Repr::Text));
    let (ints, floats) = (slots.add(Repr::Int), slots.add(Repr::Float));
    let mut functions = vec![
        Function::Count(None),
        Function::SumInts(ints, String::new()),
        Function::Mean(floats),
        Function::Spread { numbers: floats, are_ints: false, is_sample: true, is_root: true },
        Function::Quantile(floats, 0.3),
        Function::CountDistinct(key),
        Function::List { value, key: None, item },
        Function::List { value, key: Some(key), item },
    ];
    let ranks = [false, true].into_iter().flat_map(|is_max| {
        [Rank::Int { ints, is_max }, Rank::Float { floats, is_spelled: false, is_max }, Rank::Key { keys: key, is_max }]
    });
    functions.extend(ranks.chain([Rank::First, Rank::Last]).map(|rank| Function::Pick { value, rank }));

    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..60 {
        let (rows, task_rows, workers) = (random.usize(1..400), random.usize(1..60), random.usize(1..4));
        let numbers: Vec<i64> = (0..rows).map(|_| random.i64(..).rem_euclid(12)).collect();
        let groups: Vec<u32> = (0..rows).map(|_| random.u32(..GROUPS as u32)).collect();
        let texts = |spell: &dyn Fn(usize) -> String| {
            let all: Vec<String> = (0..rows).map(spell).collect();
            all.iter().zip(&numbers).map(|(text, &number)| (number > 0).then_some(text.as_bytes())).collect::<Texts>()
        };
        let frame = Frame::new(rows)
            .with(value, texts(&|row| row.to_string()))
            .with(key, texts(&|row| format!("{:0width$}.", numbers[row], width = 1 + numbers[row] as usize % 3 * 6)))
            .with(ints, numbers.clone())
            .with(floats, numbers.iter().map(|&number| number as f64 / 3.0).collect::<Vec<f64>>());
        for function in &functions {
            let start = || {
                let mut accumulator = function.accumulator();
                accumulator.resize(GROUPS);
                accumulator
            };
            let mut parts: Vec<_> = (0..workers).map(|_| start()).collect();
            let mut tasks: Vec<usize> = (0..rows).step_by(task_rows).collect();
            // After a join, rows do not come in the order of their positions.
            if random.bool() {
                random.shuffle(&mut tasks);
            }
            for first in tasks {
                let (range, part) = (first..rows.min(first + task_rows), &mut parts[random.usize(..workers)]);
                let (frame, positions) = (frame.slice(range.clone()), vec![first as u64; range.len()]);
                part.update(Update { frame: &frame, groups: &groups[range], positions: &positions, generation: 0 });
            }
            let mut merged = start();
            for (part, group) in parts.iter().flat_map(|part| (0..GROUPS).map(move |group| (part, group))) {
                let (mut state, mut at) = (Vec::new(), 0);
                part.export(group, &mut state);
                merged.merge(group, &state, &mut at);
                assert_eq!(at, state.len(), "{function:?}");
            }
            let whole = over(function, &frame, &groups, GROUPS).unwrap();
            assert_eq!(shown(&merged.finish().unwrap(), item), shown(&whole, item), "{function:?}");
        }
    }
}
