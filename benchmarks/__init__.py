"""twopart against nutpie, CmdStan, JAGS and brms. Run `python -m benchmarks --help`."""
