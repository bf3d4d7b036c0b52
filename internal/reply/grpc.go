package reply

import (
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
)

// grpc writes gRPC frames, and errors as trailers.
type grpc struct{}

const grpcContentType = "application/grpc"

// carries is false for a gateway's HTTP error, which must become a gRPC status.
func (grpc) carries(r *Reply, event *a2a.Event) bool {
	return r.format() == frame.GRPC || r.state == uncommitted && len(event.Failures) == 0 || r.sent == r.format()
}

func (grpc) write(r *Reply, event *a2a.Event) { r.pass(event) }

func (grpc) fail(r *Reply, fault a2a.Fault, encoded a2a.EncodedError) {
	if r.state == uncommitted {
		r.commit(encoded.Status, r.faultHeader(grpcContentType, fault), frame.GRPC)
	}
	r.sendTrailers(encoded.Trailers)
}

func okTrailers() http.Header { return http.Header{frame.GRPCStatus: {"0"}} }

// lateStatus returns as trailers a status that came in a later attempt's headers, after ours had gone.
func lateStatus(header http.Header) http.Header {
	trailers := http.Header{}
	for _, name := range frame.GRPCStatusHeaders {
		if header[name] != nil {
			trailers[name] = header[name]
		}
	}
	return trailers
}
