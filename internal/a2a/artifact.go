package a2a

import "github.com/a2a-failure/caddy-a2a-failure/classify"

// ClassifyArtifact classifies a wordless failure again, by evidence whose text is an artifact's. If no rule knows that, nothing changes.
func (r *Response) ClassifyArtifact(wordless Failure, e classify.Evidence) Failure {
	failure := r.Classify(e)
	if failure.Source == classify.SourceDefault {
		return wordless
	}
	failure.FromArtifact, failure.wasBare = true, wordless.isBare
	return failure
}

// WithoutArtifact returns the wordless failure that f was until its artifact was read.
func (f *Failure) WithoutArtifact() *Failure {
	return &Failure{Verdict: classify.Verdict{Class: classify.Internal, Source: classify.SourceDefault}, TaskID: f.TaskID, isBare: f.wasBare}
}
