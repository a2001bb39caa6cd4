//! Writes the settings that SillyTavern's presets keep in forms of their own.

use super::{Editor, Value, tidy};
use crate::error::Result;
use crate::json::Json;
use crate::params::fields::Field;
use crate::params::read::entries::sillytavern::{filters_named, listed_ids};
use crate::params::setting::{amount, flag};
use crate::params::{Dialect, Named};

impl Editor<'_> {
    fn switch(&self, key: &str) -> Option<bool> {
        self.find(key).and_then(|path| flag(&self.document.value(&path)))
    }

    fn set(&mut self, key: &str, json: Json) -> Result<()> {
        match self.find(key) {
            Some(path) => self.document.replace(&path, &json.to_string()),
            None => self.put(&[], key, &json.to_string()),
        }
    }

    /// Returns whether this has made the edit.
    pub(super) fn edit_sillytavern(&mut self, field: Field, value: Option<&Value>) -> Result<bool> {
        if self.dialect() != Dialect::SillyTavern {
            return Ok(false);
        }
        let json = value.map_or(&Json::Null, |value| &value.json);
        let is_dynamic = self.switch("dynatemp") == Some(true);
        match field {
            Field::EpsilonCutoff | Field::EtaCutoff if let Some(cutoff) = amount(json) => {
                self.write(field, Some(&tidy(cutoff * 1e4).into()))?;
            }
            Field::PenaltyWindow | Field::DryPenaltyLastN if amount(json) == Some(-1.0) => {
                self.write(field, Some(&Json::Integer(0).into()))?;
            }
            Field::Temperature if is_dynamic => self.write_temperatures(field, json)?,
            Field::DynatempRange if self.places(field).is_empty() => {
                self.write_temperatures(field, json)?
            }
            Field::DrySequenceBreakers if matches!(json, Json::List(_)) => {
                self.write(field, Some(&Json::Text(json.to_string()).into()))?;
            }
            Field::FilterOrder => self.write_order(json)?,
            Field::LogitBias if let Json::Object(biases) = json => {
                let entry = |(key, bias): &(String, Json)| {
                    let text = if key.parse::<u32>().is_ok() {
                        format!("[{key}]")
                    } else {
                        format!("{{{key}}}")
                    };
                    Json::object([("text", Json::Text(text)), ("value", bias.clone())])
                };
                self.write(field, Some(&Json::List(biases.iter().map(entry).collect()).into()))?;
            }
            Field::SuppressTokens | Field::BannedStrings
                if self.switch("send_banned_tokens") != Some(false) =>
            {
                self.write_bans(field, json)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// A dynamic temperature is written as its two ends.
    fn write_temperatures(&mut self, field: Field, json: &Json) -> Result<()> {
        let (mut middle, mut range) =
            (self.before.settings.temperature, self.before.settings.dynatemp_range);
        match (field, amount(json)) {
            (_, None) if *json != Json::Null => {
                return Err(
                    self.refusal(field, &format!("it must be a number, got {}", json.quoted()))
                );
            }
            (Field::Temperature, temperature) => middle = temperature.unwrap_or(1.0),
            (_, new_range) => range = new_range.unwrap_or(0.0),
        }
        if range == 0.0 && field == Field::DynatempRange {
            if self.switch("dynatemp") == Some(true) {
                self.write(Field::Temperature, Some(&tidy(middle).into()))?;
                self.set("dynatemp", Json::Bool(false))?;
            }
            return Ok(());
        }
        if range > middle {
            return Err(self.refusal(field, &format!("min_temp would be {}", tidy(middle - range))));
        }
        self.set("dynatemp", Json::Bool(true))?;
        self.set("min_temp", tidy(middle - range))?;
        self.set("max_temp", tidy(middle + range))
    }

    /// Puts the filters of `sampler_priority` in order, and leaves its other samplers in place.
    fn write_order(&mut self, order: &Json) -> Result<()> {
        if !matches!(order, Json::List(_)) {
            return Err(self.refusal(Field::FilterOrder, "a preset always has a list of samplers"));
        }
        let old = self.find("sampler_priority").map(|path| self.document.value(&path));
        let mut names = order.items().iter().cloned();
        let mut list = Vec::new();
        for name in old.iter().filter(|old| matches!(old, Json::List(_))).flat_map(Json::items) {
            let is_filter = name.as_str().is_some_and(|name| filters_named(name).next().is_some());
            list.extend(if is_filter { names.next() } else { Some(name.clone()) });
        }
        list.extend(names);
        if let Some(unknown) =
            order.items().iter().find_map(|name| crate::params::Filter::named(name).err())
        {
            return Err(self.refusal(Field::FilterOrder, &format!("each name {}", unknown.message)));
        }
        if self.switch("temperature_last") == Some(true) {
            self.set("temperature_last", Json::Bool(false))?;
        }
        self.set("sampler_priority", Json::List(list))
    }

    /// Bans are lines of text: `[ids]` for tokens, and a text in quotes for a phrase.
    fn write_bans(&mut self, field: Field, bans: &Json) -> Result<()> {
        let new: Vec<String> = match field {
            _ if bans.is_blank() => Vec::new(),
            Field::SuppressTokens => vec![Json::List(bans.items().into()).to_string()],
            _ => bans
                .items()
                .iter()
                .map(|ban| {
                    ban.as_str().map_or_else(|| ban.to_string(), |text| format!("\"{text}\""))
                })
                .collect(),
        };
        if new.iter().any(|line| line.contains(['\n', '\r'])) {
            return Err(self.refusal(field, "banned_tokens has one ban on each line"));
        }
        self.write(field, None)?;
        for (key, added) in [("global_banned_tokens", Vec::new()), ("banned_tokens", new)] {
            let old = self.find(key).map(|path| self.document.value(&path));
            let old = old.as_ref().and_then(Json::as_str).unwrap_or_default();
            let is_other =
                |line: &&str| listed_ids(line).is_some() != (field == Field::SuppressTokens);
            let lines: Vec<&str> =
                old.lines().filter(is_other).chain(added.iter().map(String::as_str)).collect();
            if !old.lines().eq(lines.iter().copied()) {
                self.set(key, Json::Text(lines.join("\n")))?;
            }
        }
        Ok(())
    }
}
