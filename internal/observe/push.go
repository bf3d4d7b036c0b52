package observe

import (
	"cmp"

	"go.uber.org/zap"
)

// PushRefused logs, at most once a minute, what would let a push config through. origin is empty if its URL could not be read.
func (o *Observer) PushRefused(origin string) {
	o.onceAMinute("push refused", func() {
		message := "refused a push config, since its pushes would pass redact; to allow it, map its URL to a site that has webhook and redact"
		if origin == "" {
			message += ", and have its request fit max_buffer"
		}
		o.logger.Warn(message, zap.String("add", "map_push_url "+cmp.Or(shorten(origin), "<the receiver's URL>")+" <that site's URL>"))
	})
}
