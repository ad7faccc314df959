//! `std.calendar`: patterns and time zones, by the `jiff` crate and its bundled zone database.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{self, TimeZone};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::text::parsed;
use super::{Answer, Group, time};
use crate::value::{Crash, Ref, Text, Value};

pub(super) static CALENDAR: Group = primitives! {
    "std.calendar.";
    layout "UnknownZone" is "(Text)";
    layout "LocalTime" is "(Date, Integer, Integer, Integer, Integer, Duration)";
    "zone_named" "(Text) Text ! UnknownZone" =>
        |name: &Text| parsed(name, zone(name).ok().map(|_| name.clone())),
    "format_date" "(Date, Text) Text" => format_date,
    "parse_date" "(Text, Text) Date ! InvalidDate" => parse_date,
    "format_instant" "(Instant, Text, Text) Text" => format_instant,
    "parse_instant" "(Text, Text, Text) Instant ! InvalidDate" => parse_instant,
    "local_time" "(Instant, Text) LocalTime" => local_time,
    "instant_at" "(Date, Duration, Text) Instant" => instant_at,
    "from_unix" "(Integer) Instant" => |milliseconds: i64| milliseconds,
    "plus_months" "(Date, Integer) Date" => time::plus_months,
};

const OUT_OF_RANGE: Crash = Crash("patterns and zones work only from the year -9999 to 9999");

fn zone(name: &str) -> Result<TimeZone, Crash> {
    if name == "UTC" {
        return Ok(TimeZone::UTC);
    }
    let is_offset = name.starts_with(['+', '-']);
    let zone =
        if is_offset { DateTimeParser::new().parse_time_zone(name) } else { tz::db().get(name) };
    zone.map_err(|_| Crash("there is no time zone of that name; `zone_named` can check one"))
}

fn civil_date(date: Ref<'_>) -> Result<Date, Crash> {
    let [year, month, day] = [0, 1, 2].map(|slot| date.field(slot).integer().saturated());
    let civil =
        || Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok();
    civil().ok_or(OUT_OF_RANGE)
}

fn date_value(date: Date) -> Value {
    let parts: [i64; 3] = [date.year().into(), date.month().into(), date.day().into()];
    Value::record(parts.map(Value::from))
}

fn zoned(instant: i64, name: &str) -> Result<ZonedDateTime, Crash> {
    let timestamp = Timestamp::from_millisecond(instant).map_err(|_| OUT_OF_RANGE)?;
    Ok(timestamp.to_zoned_datetime(zone(name)?))
}

fn format(pattern: &str, time: impl Into<BrokenDownTime>) -> Result<String, Crash> {
    strtime::format(pattern, time)
        .map_err(|_| Crash("the pattern has a `%` that means nothing, or asks a date for a time"))
}

fn format_date(date: Ref<'_>, pattern: &str) -> Result<String, Crash> {
    format(pattern, civil_date(date)?)
}

fn format_instant(instant: i64, pattern: &str, name: &str) -> Result<String, Crash> {
    format(pattern, &zoned(instant, name)?)
}

fn parse_date(text: &Text, pattern: &str) -> Answer<Value> {
    let date = strtime::parse(pattern, &**text).and_then(|fields| fields.to_date());
    parsed(text, date.ok().map(date_value))
}

fn parse_instant(text: &Text, pattern: &str, name: &str) -> Answer<i64> {
    let zone = zone(name)?;
    let timestamp = strtime::parse(pattern, &**text).and_then(|fields| {
        if fields.iana_time_zone().is_some() {
            fields.to_zoned_datetime().map(|time| time.timestamp())
        } else if fields.offset().is_some() || fields.timestamp().is_some() {
            fields.to_timestamp()
        } else {
            zone.to_timestamp(fields.to_datetime()?)
        }
    });
    let milliseconds = |it: Timestamp| it.as_nanosecond().div_euclid(1_000_000) as i64;
    parsed(text, timestamp.ok().map(milliseconds))
}

fn local_time(instant: i64, name: &str) -> Result<Value, Crash> {
    let time = zoned(instant, name)?;
    let [hour, minute, second] = [time.hour(), time.minute(), time.second()].map(i64::from);
    let offset = i64::from(time.offset().seconds()) * 1000;
    let [hour, minute, second, millisecond, offset] =
        [hour, minute, second, time.millisecond().into(), offset].map(Value::from);
    Ok(Value::record([date_value(time.date()), hour, minute, second, millisecond, offset]))
}

fn instant_at(date: Ref<'_>, time_of_day: i64, name: &str) -> Result<i64, Crash> {
    let (midnight, zone) = (civil_date(date)?.to_datetime(Time::MIN), zone(name)?);
    let shown = midnight.checked_add(SignedDuration::from_millis(time_of_day));
    let timestamp = shown.and_then(|shown| zone.to_timestamp(shown));
    timestamp.map(Timestamp::as_millisecond).map_err(|_| OUT_OF_RANGE)
}
