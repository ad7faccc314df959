//! Lists, texts and maps share memory and change in place. Seeded runs of operations on a pool of
//! them hold each to a plain Rust model, and must leave no object alive.

use fastrand::Rng;
use num_bigint::BigInt;
use renyi_vm::value::{
    Bytes, Decimal, Draft, Handle, Heap, Integer, List, Map, Text, Value, Writer,
};

/// Applies `step` to values of a pool, sometimes to a second holder, and checks them all each time.
fn hold_to_model<T: Clone, Model: Clone>(
    empty: impl Fn() -> (T, Model),
    step: impl Fn(&mut Rng, T, &mut Model, &(T, Model)) -> T,
    check: impl Fn(&T, &Model),
) {
    let alive = Heap::live_objects();
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let mut pool = vec![empty(), empty()];
        for _ in 0..400 {
            let index = if random.bool() { pool.len() - 1 } else { random.usize(..pool.len()) };
            let is_shared = pool.len() < 2 || (pool.len() < 5 && random.u8(..4) == 0);
            let (value, mut model) =
                if is_shared { pool[index].clone() } else { pool.remove(index) };
            if pool.len() < 2 || random.u8(..8) > 0 {
                let other = &pool[random.usize(..pool.len())];
                pool.push((step(&mut random, value, &mut model, other), model));
            }
            pool.iter().for_each(|(value, model)| check(value, model));
        }
    }
    assert_eq!(Heap::live_objects(), alive);
}

/// Odd numbers become objects, so that counts matter.
fn item(number: i64) -> Value {
    if number % 2 == 0 { number.into() } else { (i64::MAX - number).into() }
}

/// Mostly a little off either end, as programs slice.
fn some_range(random: &mut Rng, length: usize) -> std::ops::Range<usize> {
    let reach = if random.u8(..6) == 0 { length } else { 1 };
    let start = random.usize(..=reach).min(length);
    start..length - random.usize(..=reach).min(length - start)
}

#[test]
fn lists_agree_with_vectors() {
    let step =
        |random: &mut Rng, mut list: List, model: &mut Vec<i64>, other: &(List, Vec<i64>)| {
            let (number, index) = (random.i64(0..100), random.usize(..model.len().max(1)));
            match random.u8(..9) {
                0 | 1 => {
                    let range = some_range(random, model.len());
                    *model = model[range.clone()].to_vec();
                    return list.slice(range);
                }
                2 if model.len() < 900 => {
                    list.append(other.0.items(), || false).unwrap();
                    model.extend(&other.1);
                }
                3 if !model.is_empty() => {
                    list.set(index, item(number));
                    model[index] = number;
                }
                4 if !model.is_empty() => {
                    model.remove(index);
                    return list.remove(index);
                }
                _ => {
                    list.append_one(item(number), || false).unwrap();
                    model.push(number);
                }
            }
            list
        };
    let check = |list: &List, model: &Vec<i64>| {
        assert_eq!(list.len(), model.len());
        assert!(list.items().iter().zip(model).all(|(it, &number)| it.equals(item(number).view())));
    };
    hold_to_model(Default::default, step, check);
}

#[test]
fn texts_agree_with_strings() {
    let step = |random: &mut Rng, mut text: Text, model: &mut String, other: &(Text, String)| {
        if random.u8(..3) == 0 {
            let range = some_range(random, text.characters());
            *model = model.chars().take(range.end).skip(range.start).collect();
            return text.slice(range);
        }
        let pieces = ["a", "é", "seven b", "𝄞 and more than a word", &other.0];
        let more = pieces[random.usize(..if model.len() < 3000 { 5 } else { 4 })];
        text.push_str(more).unwrap();
        model.push_str(more);
        text
    };
    let check = |text: &Text, model: &String| {
        assert_eq!((&**text, text.characters()), (&**model, model.chars().count()));
        assert!(text.view().equals(Text::new(model).view()));
        for character in [text.characters() / 2, text.characters() / 3] {
            assert_eq!(model[..text.byte_of(character)].chars().count(), character);
        }
    };
    hold_to_model(Default::default, step, check);
}

#[test]
fn maps_agree_with_lists_of_pairs() {
    type Model = Vec<(i64, i64)>;
    let step = |random: &mut Rng, mut map: Map, model: &mut Model, _: &(Map, Model)| {
        let removes = random.bool();
        for _ in 0..random.u8(1..20) {
            let (key, value) = (random.i64(0..80), random.i64(0..80));
            let key = model.first().filter(|_| removes && random.bool()).map_or(key, |it| it.0);
            let position = model.iter().position(|entry| entry.0 == key);
            match (removes, position) {
                (true, _) => model.retain(|entry| entry.0 != key),
                (false, Some(position)) => model[position].1 = value,
                (false, None) => model.push((key, value)),
            }
            if removes {
                map.remove(item(key).view())
            } else {
                map.set(item(key).view(), item(value))
            }
        }
        map
    };
    let check = |map: &Map, model: &Model| {
        assert!(map.keys().zip(model).all(|(key, entry)| key.equals(item(entry.0).view())));
        let backward: Map =
            model.iter().rev().map(|&(key, value)| (item(key), item(value))).collect();
        assert!(backward.view().equals(map.view()));
        assert_eq!(backward.view().stable_hash(), map.view().stable_hash());
    };
    hold_to_model(|| (Map::new(false, false), Vec::new()), step, check);
}

#[test]
fn a_list_appended_to_its_own_buffer_makes_no_cycle() {
    let alive = Heap::live_objects();
    let mut list = List::new();
    for _ in 0..200 {
        let node = Value::record([list.clone().into()]);
        list.append_one(node, || true).unwrap();
    }
    drop(list);
    assert_eq!(Heap::live_objects(), alive);
}

#[test]
fn appending_to_the_newest_of_shared_lists_copies_little() {
    let (copied, mut list) = (Heap::copied_items(), List::new());
    for number in 0..100_000 {
        let _old = list.clone();
        list.append_one(item(number), || false).unwrap();
    }
    assert!(Heap::copied_items() - copied < 400_000);
}

#[test]
fn deep_values_need_no_native_stack() {
    let nest = |inner: Value, _| Value::record([List::from_iter([inner]).into(), item(1)]);
    let [left, right] = [(); 2].map(|()| (0..1_000_000).fold(item(0), nest));
    assert!(left.view().equals(right.view()));
    assert_eq!(left.view().stable_hash(), right.view().stable_hash());
}

#[test]
fn integers_are_written_as_rust_writes_them() {
    let mut random = Rng::with_seed(1);
    let edges = (0..19).flat_map(|power| [-1, 0, 1].map(|off| 10i64.pow(power) + off));
    for number in edges.chain((0..100_000).map(|_| random.i64(..) >> random.u8(..64))) {
        let mut draft = Draft::new();
        Integer::from(number).write(&mut draft);
        assert_eq!(*draft, number.to_string());
    }
}

#[test]
fn equal_decimals_are_one_key() {
    let spellings = ["1.5", "1.50", "1.500000000000000000000000000000000", "15e-1"];
    let mut set = Map::new_set(false);
    (0..20).for_each(|number| _ = set.add(Value::from(Decimal::new(number, 0).unwrap()).view()));
    let added = spellings.map(|it| set.add(Value::from(Decimal::parse(it, true).unwrap()).view()));
    assert_eq!(added, [true, false, false, false]);
}

#[test]
fn integers_of_every_form_agree_with_big_ones() {
    let around = |bits: usize| [-1, 0, 1].map(|off| (BigInt::from(1) << bits) + off);
    let edges = [0, 31, 62, 63, 64, 65, 126, 127, 128, 129, 190, 256].into_iter().flat_map(around);
    let numbers: Vec<BigInt> = edges.flat_map(|number| [-&number, number]).collect();
    let check = |found: Integer, wanted: BigInt| {
        assert_eq!(*found.big(), wanted);
        assert!(found.view().equals(Integer::from(wanted).view()));
    };
    for (left, right) in numbers.iter().flat_map(|left| numbers.iter().map(move |it| (left, it))) {
        let (own, other) = (|| Integer::from(left.clone()), Integer::from(right.clone()));
        assert_eq!(own().cmp(&other), left.cmp(right));
        check(own().plus(&other), left + right);
        check(own().minus(&other), left - right);
        check(own().times(&other).unwrap(), left * right);
        if *right != BigInt::ZERO {
            check(own().quotient(&other).unwrap(), left / right);
            check(own().remainder(&other).unwrap(), left % right);
        }
    }
}

#[test]
fn case_changes_agree_with_the_standard_library() {
    for character in (char::MIN..=char::MAX).filter(|it| (*it as u32) < 0x2_0000) {
        let text = format!("é{character}a{character}");
        assert_eq!(*Text::new(&text).lower(), text.to_lowercase());
        assert_eq!(*Text::new(&text).upper(), text.to_uppercase());
    }
}

#[test]
fn a_small_slice_of_bytes_lets_go_of_its_buffer() {
    let whole = Bytes::from(Vec::from_iter((0..100_000).map(|it| it as u8)));
    let (large, small) = (whole.slice(10..90_000), whole.slice(10..5_000));
    let shares = |part: &Bytes| whole.as_ptr_range().contains(&part.as_ptr());
    assert!(shares(&large) && !shares(&small) && !shares(&large.slice(0..20_000)));
    assert_eq!((&*large, &*small), (&whole[10..90_000], &whole[10..5_000]));
}

#[test]
fn copies_for_another_core_stop_at_slices_that_overlap_too_much() {
    let whole = List::from_iter((0..10_000i64).map(Value::from));
    let is_copied = |length: usize| {
        let part = |at: usize| Value::from(whole.clone().slice(at * 100..at * 100 + length));
        let parts = List::from_iter((0..20).map(part));
        Writer::with_room_for_slices(1000).write(parts.items(), &mut Vec::new(), |_, _| true)
    };
    assert!(is_copied(500) && !is_copied(8000));
}
