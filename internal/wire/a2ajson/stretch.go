package a2ajson

import "hash/maphash"

var seed = maphash.MakeSeed()

// stretch recognises some bytes of an earlier event without keeping them. The zero value matches nothing.
type stretch struct {
	size int
	hash uint64
}

func stretchOf(p []byte) stretch { return stretch{len(p), maphash.Bytes(seed, p)} }

func (s stretch) starts(p []byte) bool {
	return s.size > 0 && s.size <= len(p) && stretchOf(p[:s.size]) == s
}

func (s stretch) ends(p []byte) bool {
	return s.size > 0 && s.size <= len(p) && stretchOf(p[len(p)-s.size:]) == s
}
