package a2a

import "github.com/a2a-failure/caddy-a2a-failure/classify"

// ClassifyArtifact classifies a wordless failure again, by evidence whose text is an artifact's. If no rule knows that, nothing changes.
func (r *Response) ClassifyArtifact(wordless Failure, e classify.Evidence) Failure {
	failure := r.Classify(e)
	if failure.Source == classify.SourceDefault {
		return wordless
	}
	failure.FromArtifact = true
	return failure
}
