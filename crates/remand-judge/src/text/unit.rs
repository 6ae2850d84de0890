//! Units of measure and currencies, and how they convert.

use std::sync::LazyLock;

use Measure::{Data, Heat, Length, Mass, Money, Share, Time, Volume};
use foldhash::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Measure {
    Share,
    Money,
    Time,
    Length,
    Mass,
    Volume,
    Data,
    Heat,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Unit {
    names: &'static str,
    pub measures: Measure,
    /// In the base unit of its measure.
    pub size: f64,
}

const fn unit(measures: Measure, size: f64, names: &'static str) -> Unit {
    Unit { names, measures, size }
}

static UNITS: &[Unit] = &[
    unit(Share, 1.0, "% percent pct percentage prozent"),
    unit(Money, 1.0, "$ usd dollar dollars dólar dólares dollari cad aud"),
    unit(Money, 0.01, "cent cents pence"),
    unit(Money, 1.0, "€ eur euro euros"),
    unit(Money, 1.0, "£ gbp"),
    unit(Money, 1.0, "¥ jpy yen yuan cny rmb 元 円"),
    unit(Money, 1.0, "₹ inr rupee rupees"),
    unit(Money, 1.0, "chf franc francs franken"),
    unit(Money, 1.0, "sek nok dkk kr kronor kroner"),
    unit(Time, 0.001, "ms millisecond milliseconds"),
    unit(Time, 1.0, "sec secs second seconds sekunden secondes segundos 秒"),
    unit(Time, 60.0, "min mins minute minutes minuten minutos minuti"),
    unit(Time, 3_600.0, "h hr hrs hour hours stunde stunden heure heures hora horas uur"),
    unit(Time, 86_400.0, "day days tag tage tagen werktage jour jours día días dia dias giorno giorni dagen 天"),
    unit(Time, 604_800.0, "week weeks woche wochen semaine semaines semana semanas settimane weken 周"),
    unit(Time, 2_629_800.0, "month months mo monat monate monaten mois mes meses mesi maanden"),
    unit(Time, 31_557_600.0, "yr yrs year years jahr jahre jahren ans año años anos anni jaar"),
    unit(Time, 315_576_000.0, "decade decades"),
    unit(Length, 0.001, "mm millimeters millimetres"),
    unit(Length, 0.01, "cm centimeters centimetres"),
    unit(Length, 1.0, "m meter meters metre metres"),
    unit(Length, 1_000.0, "km kph kilometer kilometers kilometre kilometres"),
    unit(Length, 0.0254, "inch inches"),
    unit(Length, 0.3048, "ft foot feet"),
    unit(Length, 1_609.344, "mi mph mile miles"),
    unit(Mass, 0.000_001, "mcg µg micrograms"),
    unit(Mass, 0.001, "mg milligram milligrams"),
    unit(Mass, 1.0, "g gram grams"),
    unit(Mass, 1_000.0, "kg kilos kilogram kilograms"),
    unit(Mass, 28.349_5, "oz ounce ounces"),
    unit(Mass, 453.592, "lb lbs pound pounds"),
    unit(Volume, 0.001, "ml milliliters millilitres"),
    unit(Volume, 1.0, "l liter liters litre litres"),
    unit(Volume, 3.785, "gal gallon gallons"),
    unit(Data, 1.0, "byte bytes"),
    unit(Data, 1e3, "kb kilobytes"),
    unit(Data, 1e6, "mb megabytes"),
    unit(Data, 1e9, "gb gigabyte gigabytes"),
    unit(Data, 1e12, "tb terabyte terabytes"),
    unit(Heat, 1.0, "c celsius"),
    unit(Heat, 1.0, "f fahrenheit"),
];

static BY_NAME: LazyLock<HashMap<&str, &Unit>> =
    LazyLock::new(|| UNITS.iter().flat_map(|unit| unit.names.split(' ').map(move |name| (name, unit))).collect());

impl Unit {
    /// `name` is in lower case.
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        BY_NAME.get(name).copied()
    }

    /// `value`, which is in `other`, in this unit of the same measure. Currencies do not convert, but any has cents.
    pub(super) fn convert(&self, value: f64, other: &Self) -> Option<f64> {
        match self.measures {
            Heat if self.names.starts_with('f') => Some(value * 1.8 + 32.0),
            Heat => Some((value - 32.0) / 1.8),
            Money if other.is_cent() => Some(value / 100.0),
            Money if self.is_cent() => Some(value * 100.0),
            Money => None,
            _ => Some(value * other.size / self.size),
        }
    }

    pub(crate) fn is_currency(&self) -> bool {
        self.measures == Money && !self.is_cent()
    }

    /// "5 pounds" may be money, and "5m" millions or minutes.
    pub(super) fn is_ambiguous(&self) -> bool {
        self.names.starts_with("lb ") || self.names.starts_with("m ")
    }

    fn is_cent(&self) -> bool {
        self.names.starts_with("cent ")
    }
}
