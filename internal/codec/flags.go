package codec

// Flags codes several flags as the bits of one integer, lowest first.
func (c *Codec) Flags(fields ...*bool) {
	var bits uint64
	for i, field := range fields {
		if *field {
			bits |= 1 << i
		}
	}
	Int(c, &bits)
	if !c.decoding {
		return
	}
	if bits>>len(fields) != 0 {
		c.Fail(ErrMalformed)
	}
	for i, field := range fields {
		*field = bits>>i&1 != 0
	}
}
