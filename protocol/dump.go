package protocol

type dumps struct{}

type dumpCursor struct{}

func dumpCommands() []*command { return nil }
