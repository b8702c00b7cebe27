package main

import "github.com/urfave/cli/v3"

func sizeCommand() *cli.Command { return &cli.Command{Name: "size"} }
