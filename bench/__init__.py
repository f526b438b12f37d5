"""Benchmarks and the chaos run. All of them drive real processes from outside, against loopback stand-ins."""
