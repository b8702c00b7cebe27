package protocol

// After CLUSTERDOWN or LOADING, a client such as go-redis sends its whole
// pipeline again. Had a later write in that pipeline applied, it would apply
// twice, and a second CF.DEL can remove another item. So such an error becomes
// the session's Refusal, which every later write gets until the pipeline is over.
//
// Nothing marks a pipeline's end, and it may arrive in any number of reads. It
// is taken to be over once the client has been silent for a whole interval,
// with no request half sent. A client that retries at once is never silent, so
// when the node has recovered its replies are withheld until it is:
//
//	cut off:   lookup -> CLUSTERDOWN, at once
//	recovered: CF.DEL -> refused ... silence -> CLUSTERDOWN is sent, the refusal ends
//	           CF.DEL -> applied

// maxWithheldIntervals is how long a client may go on sending. It is then
// disconnected, which is the only other safe end to a refusal.
const maxWithheldIntervals = 20

func (c *client) withholdsReplies() bool {
	s := c.session
	return s.Refusal != nil && c.server.Available() && len(s.Out.Bytes) < flushSize && c.life.state() == serving
}

// reviewRefusal runs at the end of each interval.
func (c *client) reviewRefusal() {
	switch {
	case c.session.Refusal == nil:
	case !c.heard:
		c.Flush()
		c.withheldFor = 0
		if c.in.Unread() == 0 {
			c.session.Refusal = nil
		}
	case len(c.session.Out.Bytes) > 0:
		c.withheldFor++
		if c.withheldFor > maxWithheldIntervals {
			c.life.stop(closing, failed)
		}
	}
}
