"""Times as people write them, read a column at a time. pandas writes them, and knows what they are."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from seqyard import InputError
from seqyard.data.values import short_years
from seqyard.data.values.times import parse_times
from seqyard.kinds.forecast.clock import Clock

HOURS = pd.date_range("2023-12-20", periods=800, freq="h")
DAYS = pd.date_range("2019-11-05", periods=500)
WEEKS = pd.date_range("2018-01-01", periods=320, freq="W-MON")
MONTHS = pd.date_range("1959-01-01", periods=780, freq="MS")
QUARTERS = pd.period_range("1985Q1", periods=150, freq="Q")


def next_times(texts, day_first=None):
    times = parse_times(texts, str, day_first)
    clock = Clock.of(times, np.zeros(len(texts)), np.ones(len(texts), bool))
    last = clock.positions(times, str)[0].max()
    return [clock.written(last + n, times.style) for n in (1, 2)]


def read(texts, **known):
    return parse_times(list(texts), str, **known).values.tolist()


def seconds(times):
    return [time.timestamp() for time in times]


@pytest.mark.parametrize(
    ("texts", "wanted"),
    [
        ("2024-02-27|2024-02-28", ["2024-02-29", "2024-03-01"]),
        ("12/02/2024|13/02/2024", ["2024-02-14", "2024-02-15"]),
        ("2/12/24 11:00 PM|2/13/24 12:00 AM", ["2024-02-13 01:00:00", "2024-02-13 02:00:00"]),
        ("30.12.2023|31.12.2023", ["2024-01-01", "2024-01-02"]),
        ("1 Feb 2024|February 8, 2024", ["2024-02-15", "2024-02-22"]),
        ("2024/1/2|2024/1/3", ["2024-01-04", "2024-01-05"]),
        ("20240130|20240131", ["2024-02-01", "2024-02-02"]),
        ("2023-11|2023-12", ["2024-01-01", "2024-02-01"]),
        ("Nov-23|Dec-23", ["2024-01-01", "2024-02-01"]),
        ("2023-11-30|2023-12-31|2024-01-31", ["2024-02-29", "2024-03-31"]),
        ("2023Q3|Q4 2023", ["2024-01-01", "2024-04-01"]),
        ("|".join(f"2024-01-{day:02}" for day in (3, 4, 5, 8, 9, 10, 11)), ["2024-01-12", "2024-01-15"]),
        (
            "2024-03-31T01:00+01:00|2024-03-31T03:00+02:00",
            ["2024-03-31 04:00:00+02:00", "2024-03-31 05:00:00+02:00"],
        ),
        (
            "2024-01-01 00:00:00|2024-01-01 00:10:03|2024-01-01 00:19:58",
            ["2024-01-01 00:30:00", "2024-01-01 00:40:00"],
        ),
        ("2023-W51|2023-W52", ["2024-01-01", "2024-01-08"]),
        ("2020W51|2020W52", ["2020-12-28", "2021-01-04"]),
        ("2014-W52|2014-W53", ["2015-W01", "2015-W02"]),
        ("2025-W51|2025-W52|2025-W53|2026-W01", ["2026-W02", "2026-W03"]),
        ("2023-W52|2023-W53", ["2024-W01", "2024-W02"]),
        ("Q3 FY24|Q4 FY24", ["FY2025 Q1", "FY2025 Q2"]),
        ("2023/24 Q3|2023/24 Q4", ["2024-25 Q1", "2024-25 Q2"]),
        ("2009-10|2010-11|2011-12", ["2012-13", "2013-14"]),
        ("FY99|FY00", ["FY2001", "FY2002"]),
        ("2023H2|2024-S1", ["2024-07-01", "2025-01-01"]),
        ("2024013123|2024013124", ["2024-02-01 01:00:00", "2024-02-01 02:00:00"]),
        ("31.01.2024 23:00|31.01.2024 24:00", ["2024-02-01 01:00:00", "2024-02-01 02:00:00"]),
        ("2023.09|2023.1|2023.11", ["2023-12-01", "2024-01-01"]),
        ("2023.3|2023.4|2024.1", ["2024-04-01", "2024-07-01"]),
        ("998|999|1,000", [1001, 1002]),
        ("0,5|1,0|1,5", [2, 2.5]),
        ("1704067200|1704070800", [1704074400, 1704078000]),
        ("1990|1991|1992|1995", [1996, 1997]),
        ("0.1|0.2|0.3", [0.4, 0.5]),
    ],
)
def test_the_times_that_come_next(texts, wanted):
    assert next_times(texts.split("|")) == wanted


def test_an_ambiguous_day_and_month_is_asked_about():
    texts = ["01/02/2024", "01/03/2024"]
    with pytest.raises(
        InputError, match=r"'01/02/2024' could have the day first or the month.*params\.day_first"
    ):
        next_times(texts)
    assert (next_times(texts, True)[0], next_times(texts, False)[0]) == ("2024-04-01", "2024-01-04")
    with pytest.raises(InputError, match="'13/02/2024' cannot be read"):
        next_times(["13/02/2024", "14/02/2024"], False)


@pytest.mark.parametrize(
    ("times", "forms"),
    [
        (
            HOURS,
            "%Y%m%d%H|%Y%m%d%H%M|%Y%m%d%H%M%S|%H:%M %d/%m/%Y|%d.%m.%y %H.%M|%m/%d/%y %I:%M %p|%d-%b-%y %H:%M",
        ),
        (HOURS, "%a, %d %b %y %H:%M:%S GMT|%y/%m/%d %H:%M|%d/%m/%YT%H:%M|%Y年%m月%d日 %H:%M"),
        (DAYS, "%y-%m-%d|%d-%m-%y|%m-%d-%y|%y/%m/%d|%d.%m.%y|%y%m%d|%d%m%Y|%m%d%Y|%Y%j|%Y-%j|%Y%m%d.0"),
        (DAYS, "%a %d/%m/%Y|%A, %m/%d/%y|%d %m %Y|%d%b%y|%b %d, %y|%d %B '%y|%G-W%V-%u"),
        (pd.bdate_range("2024-01-01", "2024-12-31"), "%y-%m-%d|%d-%m-%y|%d/%m/%y"),
        (WEEKS, "%G%V|%G-%V|%G/%V|%G-W%V|%GW%V|W%V %G|KW %V/%G|Week %V, %G|%g-W%V"),
        (MONTHS, "%b-%y|%B %y|%b'%y|%m/%y|%y-%m-%d|%Y%m|%Y.%m|%m.%Y|%m/%Y|%Y/%m|%YM%m|%Y年%m月"),
        (QUARTERS, "%YQ%q|Q%q %y|Q%q'%y|%qQ%y|%yQ%q|%Y%q|%Y Qtr %q|Q%q-%Y"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_every_form_gives_the_same_times_oldest_or_newest_first(times, forms):
    wanted = seconds(times.to_timestamp() if times is QUARTERS else times)
    for form in forms.split("|"):
        assert read(times.strftime(form)) == wanted, form
        assert read(times.strftime(form)[::-1]) == wanted[::-1], form


@pytest.mark.parametrize("year", [2024, 2040, 2075])
def test_a_two_digit_year_does_not_depend_on_today(year, monkeypatch):
    monkeypatch.setattr(short_years, "date", type("Date", (date,), {"today": lambda: date(year, 6, 1)}))
    assert read(MONTHS.strftime("%b-%y")) == seconds(MONTHS)


def test_a_later_table_takes_what_it_leaves_open_from_the_training_table():
    def later(trained, texts):
        return read(texts.split(), usual=parse_times(list(trained), str).style)

    days = seconds(pd.date_range("2021-04-05", periods=2))
    assert later(DAYS.strftime("%y-%m-%d"), "21-04-05 21-04-06") == days
    assert later(DAYS.strftime("%d-%m-%y"), "05-04-21 06-04-21") == days
    assert later(WEEKS.strftime("%G%V"), "202401 202402") == seconds(
        pd.to_datetime(["2024-01-01", "2024-01-08"])
    )
    assert later(["1910-01", "1910-02"], "Mar-10") == seconds([pd.Timestamp("1910-03-01")])
    assert later(["202390", "202391"], "202401 202402") == [202401, 202402]


def test_day_first_dates_that_were_sorted_as_text_keep_their_year():
    days = pd.Series(pd.date_range("2023-01-01", "2023-12-31"))
    texts = days.dt.strftime("%d/%m/%y").sort_values()
    assert read(texts) == seconds(days[texts.index])


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Asia/Kolkata"])
def test_an_offset_after_gmt_or_utc_keeps_its_sign(zone):
    times = pd.date_range("2024-03-09", periods=120, freq="5h", tz=zone)
    for form in ("%a %b %d %Y %H:%M:%S GMT%z (Local Time)", "%Y-%m-%d %H:%M UTC%z", "%Y-%m-%dT%H:%MGMT%z"):
        assert read(times.strftime(form)) == seconds(times), form
    assert read(
        ["2024-01-01 12:00 UTC+02:00", "1 Jan 2024 12:00 GMT-5", "1 Jan 2024 12:00 GMT+5:30"]
    ) == seconds(pd.to_datetime(["2024-01-01 10:00", "2024-01-01 17:00", "2024-01-01 06:30"]))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (pd.date_range("1900", "2020", freq="MS").strftime("%b-%y"), "either of two centuries"),
        (["24-01-15", "24-01-16", "24-01-17"], "'24-01-15' could have the year first or last"),
        (DAYS[:200].strftime("%b-%d"), "'Nov-05' seems to be a month and a day"),
        (DAYS.strftime("%Y-W%U"), "is week 0, which 2020 does not have"),
        (["2021-W52", "2021-W53"], "'2021-W53' is week 53, which 2021 does not have"),
        (["FY24 Q3", "FY24 Q4", "FY24"], "'FY24' is not a period like the others"),
        (["2024Q3", "2024Q4", "2024Q5"], "'2024Q5' is not a period like the others"),
        ([*DAYS.strftime("%Y%m%d"), "20211301"], "500: '20211301' cannot be read"),
        (["2023-11", "2023-12", "2023-13"], "'2023-13' cannot be read"),
        ([*map(str, range(30)), ""], "30: '' cannot be read"),
    ],
)
def test_times_that_do_not_tell_are_named(texts, message):
    with pytest.raises(InputError, match=message):
        read(texts)


@pytest.mark.parametrize("frequency", ["D", "B", "h", "MS"])
def test_there_is_no_time_after_the_year_9999(frequency):
    times = pd.date_range(
        end="9999-12-31 23:00" if frequency == "h" else "9999-12-31", periods=30, freq=frequency
    )
    with pytest.raises(InputError, match="past the year 9999"):
        next_times(list(map(str, times)))
