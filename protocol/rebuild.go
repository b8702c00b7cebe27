package protocol

// Rebuilds runs rebuild jobs.
type Rebuilds interface{}

func rebuildCommands() []*command { return nil }
