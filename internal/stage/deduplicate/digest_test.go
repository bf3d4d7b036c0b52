package deduplicate

import (
	"encoding/hex"
	"testing"
)

// Stored claims are named by these digests.
func TestADigestNeverChanges(t *testing.T) {
	for message, want := range map[string]string{
		`{"messageId":"b6a1f3c8-52d7-4e09","role":"ROLE_USER","parts":[{"text":"Hi"}]}`:              "31b98562b137b8c2353a0eb53d1cf96c96d570bc32a17d8672f1429ae40e6f43",
		`{"b":[1,2.50,-3e4,true,false,null,[],{},[["x"]]],"a":"\u00e9\n\/\ud83d\ude00\ud800","":""}`: "2ef71070307d85b040d0b9f1cfc6ec395896aacb20362bff2872777ecfbd6269",
		`{"metadata":{"a2a-rust.com/budget":{"remainingMs":5},"k":1}}`:                               "a0db26267dd0f9b05260f6d54a75fbfec2f0918cb3c5045f1922e13b78113a7b",
		"[\"\xff\"]": "1bb9bded9fe5d79cdb5bcd6cac8b9ca1704371719c164255237fcda7edadbcd4",
	} {
		got, err := canonicalDigest(message)
		if err != nil || hex.EncodeToString(got) != want {
			t.Errorf("%s has the digest %x (%v), want %s", message, got, err, want)
		}
	}
}
