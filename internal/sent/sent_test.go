package sent

import (
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestATextBetweenTwoFilesIsRememberedAndTheFilesAreNot(t *testing.T) {
	binary := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(binary) // It never fails.
	for name, file := range map[string][]byte{"binary": binary, "base64": base64.StdEncoding.AppendEncode(nil, binary)} {
		var words Words
		for piece := range slices.Chunk(slices.Concat(file, []byte(`"},{"text":"Error code: 429"},{"raw":"`), file), 32<<10) {
			words.Scan(piece)
		}
		if !words.Has("Error code: 429") {
			t.Errorf("%s: the text between the files was forgotten", name)
		}
		if words.Has("Request failed with status code 503") {
			t.Errorf("%s: the files have filled the set", name)
		}
	}
}
