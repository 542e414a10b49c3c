"""The command line: it parses arguments and prints. The work is done in the packages below it."""
