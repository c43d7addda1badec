"""Logs laid out as instruments and programs write them, with made-up values. Each is read with no options."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import tapwise as tw

U, Y = np.random.default_rng(0).uniform(1, 9, (2, 120)).round(3)

# The text above the rows, a row, the text below, the seconds between rows, and the two signals' names.
LOGS = {
    "data logger with alarm columns": (
        "Vendor,GRAPHTEC\nModel,GL240\nSampling interval,500ms\nTotal data points,120\nAMP settings\n"
        'CH,Signal name,Input,Range,Filter,Span,,\nCH1,"CH 1",DC,10V,Off,5,-5,V\nCH2,"CH 2",TEMP,TC_K,Off,200,0,degC\n'
        "Data\n"
        "Number,Date&Time,ms,CH1,CH2,Alarm1-10,AlarmOut\nNO.,Time,ms,V,degC,A1234567890,A1234\n",
        "{count},{t:%Y/%m/%d %H:%M:%S},{ms},+ {u},+ {y},LLLLLLLLLL,LLLL",
        "",
        0.5,
        ("CH1", "CH2"),
    ),
    "scanner with a time for each channel": (
        "Name:,Data Instr 1\nAcquisition Date:,3/14/2024 11:58:00 PM\nTotal Channels:,2\n"
        "Scan,101 (Time stamp),101 (VDC),102 (Time stamp),102 (C)\n",
        "{count},{t:%m/%d/%Y %H:%M:%S}:{ms:03},{u},{t:%m/%d/%Y %H:%M:%S}:{later:03},{y}",
        "",
        2,
        ("101 (VDC)", "102 (C)"),
    ),
    "pendant logger with events": (
        '"Plot Title: 2040"\n"#","Date Time, GMT-05:00","Temp, °C (LGR S/N: 2040)",'
        '"Intensity, Lux (LGR S/N: 2040)","Stopped"\n',
        "{count},{t:%m/%d/%y %I:%M:%S %p},{u},{y},",
        "121,03/15/24 07:55:12 PM,,,Logged\n",
        600,
        ("Temp", "Intensity"),
    ),
    "potentiostat with decimal commas": (
        "EC-Lab ASCII FILE\nNb header lines : 6\n\nRun on channel : 1\ndt (s)              1,0000\n"
        "mode\ttime/s\tI/mA\tEwe/V\t\n",
        "1\t{seconds_comma}\t{u_comma}E+000\t{y_comma}E+000",
        "",
        0.25,
        ("I/mA", "Ewe/V"),
    ),
    "weather buoy with the date in five columns": (
        "#YY  MM DD hh mm WSPD  WVHT   DPD\n#yr  mo dy hr mn  m/s     m   sec\n",
        "{t:%Y %m %d %H %M} {u:6} {y:6}    MM",
        "",
        1800,
        ("WSPD", "WVHT"),
    ),
    "river gauge with a row of field widths": (
        "# U.S. Geological Survey\n# Data for the following 1 site(s)\n#    USGS 01646500\n#\n"
        "agency_cd\tsite_no\tdatetime\ttz_cd\t69928_00060\t69928_00060_cd\t69929_00065\n"
        "5s\t15s\t20d\t6s\t14n\t10s\t14n\n",
        "USGS\t01646500\t{t:%Y-%m-%d %H:%M}\tEDT\t{u}\tP\t{y}",
        "",
        900,
        ("69928_00060", "69929_00065"),
    ),
    "time-series database with annotations": (
        "#group,false,false,true,false,false,true,true\n"
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string\n"
        "#default,_result,,,,,,\n,result,table,_start,_time,_value,_field,_measurement\n",
        ",,0,2024-03-14T00:00:00Z,{t:%Y-%m-%dT%H:%M:%SZ},{u},valve,rig\n"
        ",,1,2024-03-14T00:00:00Z,{t:%Y-%m-%dT%H:%M:%SZ},{y},level,rig",
        "",
        10,
        ("valve", "level"),
    ),
    "operator panel's archive": (
        '"VarName";"TimeString";"VarValue";"Validity";"Time_ms"\n',
        '"Pump";"{t:%d.%m.%Y %H:%M:%S}";{u_comma};1;{serial}\n"Flow";"{t:%d.%m.%Y %H:%M:%S}";{y_comma};1;{serial}',
        '"$RT_OFF$";"15.03.2024 00:08:01";0;2;45366005567,1296\n',
        5,
        ("Pump", "Flow"),
    ),
    "circuit simulator's listing": (
        "                 rc filter\n                 Transient Analysis  Thu Mar 14 23:58:00  2024\n"
        + "-" * 60
        + "\nIndex   time            v(in)           v(out)\n"
        + "-" * 60
        + "\n",
        "{n}\t{seconds:e}\t{u:e}\t{y:e}\t",
        "",
        1e-5,
        ("v(in)", "v(out)"),
    ),
    "performance monitor": (
        '"(PDH-CSV 4.0) (Central Europe Standard Time)(-60)",'
        '"\\\\PC\\Processor(_Total)\\% Processor Time","\\\\PC\\Memory\\Pages/sec"\n',
        '"{t:%m/%d/%Y %H:%M:%S}.{ms:03}","{u}","{y}"',
        "",
        1,
        (2, 3),
    ),
    "serial monitor with a greeting": (
        "23:57:58.120 -> ets Jun  8 2016 00:22:57\n23:57:59.002 -> Heater test\n23:57:59.004 -> pwm\ttemp\n",
        "{t:%H:%M:%S}.{ms:03} -> {u}\t{y}",
        "00:00:01.200 -> Done\n",
        1,
        ("pwm", "temp"),
    ),
    "serial monitor with labels and units": (
        "DHT22 test, baud: 9600\n",
        "[{t:%H:%M:%S}.{ms:03}] Drive: {u} V  Temperature: {y}°C",
        "",
        2,
        ("Drive", "Temperature"),
    ),
    "serial plotter with a line for each value": ("", ">set:{u}\n>speed:{y}", "", None, ("set", "speed")),
}


def write(name):
    above, row, below, step, _ = LOGS[name]
    lines = []
    for n, (u, y) in enumerate(zip(U, Y, strict=True)):
        seconds = n * (step or 1)
        t = datetime(2024, 3, 14, 23, 58) + timedelta(seconds=seconds)
        serial = f"{1e6 * (t - datetime(1899, 12, 30)).total_seconds() / 86400:.4f}"
        commas = {"u_comma": u, "y_comma": y, "seconds_comma": seconds, "serial": serial}
        commas = {key: str(value).replace(".", ",") for key, value in commas.items()}
        ms = t.microsecond // 1000
        lines.append(row.format(n=n, count=n + 1, t=t, ms=ms, later=ms + 40, seconds=seconds, u=u, y=y, **commas))
    Path("log.txt").write_text(above + "\n".join(lines) + "\n" + below, "utf-8")
    return "log.txt"


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gives_its_signals_and_rate(name):
    *_, step, names = LOGS[name]
    signals = tw.read(write(name), *names)
    event = [np.nan] * ("events" in name)  # Its row has a time, and no values.
    np.testing.assert_equal(signals.records, [(np.r_[U, event], np.r_[Y, event])])
    assert signals.rate == (step and pytest.approx(1 / step))


def test_printing_says_what_was_understood(saved):
    rows = np.r_[:50, 53:120]
    name = saved(
        "n,Time,u (V),\x1b[2Jy,note\n,ms,,°C,", rows, 20 * rows, U[rows], np.where(rows == 9, "", Y[rows]), "ok"
    )
    assert str(tw.read(name)).splitlines()[:7] == [
        "a.csv: 1 record at 50 Hz, in order of Time",
        "   Column  Role    Unit  Samples  Missing",
        "1  n       index",
        "2  Time    time    ms",
        "3  u (V)   signal  V     120      3",
        "4  [2Jy   signal  °C    120      4",
        "5  note    text",
    ]
