package protocol

type guards struct{}

func guardCommands() []*command { return nil }
