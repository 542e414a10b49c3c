"""The commands of the `darknet` program. Their printed lines and files are formats that scripts read."""
