"""The config file, and the folders and addresses that the commands use."""
