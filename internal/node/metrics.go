package node

func (n *Node) serveMetrics() (stop func(), err error) { return nil, nil }
