package a2a

import "github.com/a2a-failure/caddy-a2a-failure/classify"

// ClassifyArtifact classifies a wordless failure again, by evidence whose text comes from an artifact. If no rule knows that text, nothing changes.
func (r *Response) ClassifyArtifact(wordless Failure, e classify.Evidence) Failure {
	failure := r.Classify(e)
	if failure.Source == classify.SourceDefault {
		return wordless
	}
	failure.FromArtifact = true
	return failure
}
