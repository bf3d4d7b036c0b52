// Package cli is the command caddy a2a-failure.
//
// Start with [Command]. Each subcommand has a file of its name.
package cli

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
)

// Command returns the command with its subcommands.
func Command() caddycmd.Command {
	return caddycmd.Command{
		Name:  "a2a-failure",
		Usage: "status|explain|check|tasks|stop|import",
		Short: "Shows and explains A2A failures, checks a deployment, shows and stops recoveries, and moves their records",
		CobraFunc: func(command *cobra.Command) {
			command.AddCommand(statusCommand(), explainCommand(), checkCommand(), tasksCommand(), stopCommand(), importCommand())
		},
	}
}
