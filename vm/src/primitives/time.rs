//! The pure part of `std.time`: durations, instants and proleptic Gregorian dates, all in UTC.

use super::Group;
use super::text::parsed;
use crate::value::{Crash, Decimal, Draft, Integer, Ref, Text, Value};

pub(super) static DURATION: Group = primitives! {
    "std.prelude.Duration.";
    layout "TimedOut" is "(Duration)";
    "to_milliseconds" "(Duration) Integer" => |duration: i64| duration,
    "to_seconds" "(Duration) Decimal" => |duration: i64| Decimal::new(duration.into(), 3),
};

pub(super) static TIME: Group = primitives! {
    "std.time.";
    layout "Date" is "(Integer, Integer, Integer)";
    layout "InvalidDate" is "(Text)";
    layout "Weekday" is "Monday | Tuesday | Wednesday | Thursday | Friday | Saturday | Sunday";
    "milliseconds" "(Integer) Duration" => |amount: i64| amount,
    "seconds" "(Integer) Duration" => |amount: i64| fitted(amount.checked_mul(SECOND)),
    "minutes" "(Integer) Duration" => |amount: i64| fitted(amount.checked_mul(MINUTE)),
    "hours" "(Integer) Duration" => |amount: i64| fitted(amount.checked_mul(HOUR)),
    "parse_date" "(Text) Date ! InvalidDate" => |text: &Text| parsed(text, parse_date(text)),
    "parse_instant" "(Text) Instant ! InvalidDate" => |text: &Text| parsed(text, parse_instant(text)),
    "Date.plus_days" "(Date, Integer) Date" => |date: Ref, days| moved(date, days, i64::checked_add),
    "Date.minus_days" "(Date, Integer) Date" => |date: Ref, days| moved(date, days, i64::checked_sub),
    "Date.days_until" "(Date, Date) Integer" => days_until,
    "Date.weekday" "(Date) Weekday" => weekday,
    "Date.to_text" "(Date) Text" => date_text,
    "Instant.plus" "(Instant, Duration) Instant" => |at: i64, by: i64| fitted(at.checked_add(by)),
    "Instant.minus" "(Instant, Duration) Instant" => |at: i64, by: i64| fitted(at.checked_sub(by)),
    "Instant.elapsed_since" "(Instant, Instant) Duration" => |at: i64, since: i64| fitted(at.checked_sub(since)),
    "Instant.date" "(Instant) Date" => date_of,
};

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// The calendar repeats after an era of 400 years. Years are counted from March here, so that a
/// leap day is a year's last.
const ERA_DAYS: i64 = 146_097;
/// From 1 March of the year 0 to 1 January 1970.
const EPOCH_DAYS: i64 = 719_468;

fn fitted(result: Option<i64>) -> Result<i64, Crash> {
    result.ok_or(Crash::INTEGER_TOO_LARGE)
}

/// The days since 1970 of a date. A month or a day out of its range gives some other day.
#[inline]
fn day_number([year, month, day]: [i64; 3]) -> Option<i64> {
    let (month, day) = (month.clamp(1, 12), day.clamp(1, 31));
    let year = year.checked_sub(i64::from(month <= 2))?;
    let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
    let in_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    let in_era = year * 365 + year / 4 - year / 100 + in_year;
    (i128::from(era) * i128::from(ERA_DAYS) + i128::from(in_era - EPOCH_DAYS)).try_into().ok()
}

/// The year, the month and the day that lie so many days after 1 January 1970.
#[inline]
fn civil(days: i64) -> [i64; 3] {
    let shifted = days.rem_euclid(ERA_DAYS) + EPOCH_DAYS;
    let (era, in_era) = (days.div_euclid(ERA_DAYS) + shifted / ERA_DAYS, shifted % ERA_DAYS);
    let year = (in_era - in_era / 1460 + in_era / 36524 - in_era / (ERA_DAYS - 1)) / 365;
    let in_year = in_era - (year * 365 + year / 4 - year / 100);
    let from_march = (5 * in_year + 2) / 153;
    let month = (from_march + 2) % 12 + 1;
    [era * 400 + year + i64::from(month <= 2), month, in_year - (153 * from_march + 2) / 5 + 1]
}

fn days_of(date: Ref<'_>) -> Result<i64, Crash> {
    let part = |slot| date.field(slot).integer().to_i64();
    fitted(day_number([part(0)?, part(1)?, part(2)?]))
}

fn date_at(days: i64) -> Value {
    date_from(civil(days))
}

#[inline]
fn date_from([year, month, day]: [i64; 3]) -> Value {
    Value::record([year.into(), month.into(), day.into()])
}

/// The `Date` of an instant.
pub fn date_of(instant: i64) -> Value {
    date_at(instant.div_euclid(DAY))
}

fn moved(date: Ref<'_>, days: i64, by: fn(i64, i64) -> Option<i64>) -> Result<Value, Crash> {
    fitted(by(days_of(date)?, days)).map(date_at)
}

/// The same day in another month, or that month's last.
pub(super) fn plus_months(date: Ref<'_>, months: i64) -> Result<Value, Crash> {
    let [year, month, day] = civil(days_of(date)?);
    let start = |later: i64| {
        let month = (year * 12 + month - 1 + later).checked_add(months)?;
        day_number([month.div_euclid(12), month.rem_euclid(12) + 1, 1])
    };
    let (first, next) = (fitted(start(0))?, fitted(start(1))?);
    Ok(date_at(first + day.min(next - first) - 1))
}

fn days_until(date: Ref<'_>, other: Ref<'_>) -> Result<i64, Crash> {
    fitted(days_of(other)?.checked_sub(days_of(date)?))
}

fn weekday(date: Ref<'_>) -> Result<Value, Crash> {
    // 1 January 1970 was a Thursday.
    Ok(Value::bare((days_of(date)?.rem_euclid(7) as usize + 3) % 7))
}

/// The numbers of a text that has a digit for each `0` of the shape, and its other characters.
#[inline(always)]
fn numbers<const N: usize>(text: &str, shape: &str) -> Option<[i64; N]> {
    let (mut numbers, mut index) = ([0; N], 0);
    for (byte, wanted) in text.bytes().zip(shape.bytes()) {
        match wanted {
            b'0' => {
                numbers[index] = numbers[index] * 10 + i64::from(char::from(byte).to_digit(10)?)
            }
            _ if byte == wanted => index += 1,
            _ => return None,
        }
    }
    (text.len() == shape.len()).then_some(numbers)
}

#[inline]
fn parse_day(text: &str) -> Option<[i64; 3]> {
    let date = numbers(text, "0000-00-00")?;
    (matches!(date, [_, 1..=12, 1..=28]) || civil(day_number(date)?) == date).then_some(date)
}

pub(super) fn parse_date(text: &str) -> Option<Value> {
    parse_day(text).map(date_from)
}

pub fn parse_instant(text: &str) -> Option<i64> {
    let (date, time) = text.strip_suffix('Z')?.split_once('T')?;
    let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
    let [hours, minutes, seconds] = numbers(time, "00:00:00")?;
    let [digits] = numbers(fraction, "000".get(..fraction.len().max(1))?)?;
    let in_day = hours * HOUR + minutes * MINUTE + seconds * SECOND;
    let milliseconds = digits * 10i64.pow(3 - fraction.len() as u32);
    (hours < 24 && minutes < 60 && seconds < 60)
        .then_some(day_number(parse_day(date)?)? * DAY + in_day + milliseconds)
}

/// Appends a number with zeros before it, up to that many digits.
#[inline(always)]
fn write_padded(out: &mut Draft, before: &str, number: &Integer, digits: u32) {
    out.push_str(before);
    if let Some(small) = number.small().filter(|it| (0..10i64.pow(digits)).contains(it)) {
        let digit = |place| char::from(b'0' + (small as u32 / 10u32.pow(place) % 10) as u8);
        return (0..digits).rev().for_each(|place| out.push(digit(place)));
    }
    if number.is_negative() {
        out.push('-');
    }
    let own = number.saturated().unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
    (own..digits).for_each(|_| out.push('0'));
    number.clone().absolute().write(out);
}

pub fn write_date(out: &mut Draft, date: Ref<'_>) {
    write_padded(out, "", &date.field(0).integer(), 4);
    write_padded(out, "-", &date.field(1).integer(), 2);
    write_padded(out, "-", &date.field(2).integer(), 2);
}

fn date_text(date: Ref<'_>) -> Draft {
    let mut draft = Draft::new();
    write_date(&mut draft, date);
    draft
}

pub fn write_instant(out: &mut Draft, instant: i64) {
    write_date(out, date_of(instant).view());
    let in_day = instant.rem_euclid(DAY);
    write_padded(out, "T", &(in_day / HOUR).into(), 2);
    write_padded(out, ":", &(in_day % HOUR / MINUTE).into(), 2);
    write_padded(out, ":", &(in_day % MINUTE / SECOND).into(), 2);
    if in_day % SECOND != 0 {
        write_padded(out, ".", &(in_day % SECOND).into(), 3);
    }
    out.push('Z');
}

pub fn write_duration(out: &mut Draft, duration: i64) {
    if duration / SECOND == 0 {
        Integer::from(duration).write(out);
        return out.put("ms");
    }
    Integer::from(duration / SECOND).write(out);
    if duration % SECOND != 0 {
        write_padded(out, ".", &(duration % SECOND).abs().into(), 3);
    }
    out.push('s');
}
