"""The commands, a file for each group. `nearkin.cli.main` lists them."""
