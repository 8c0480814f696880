package cli

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainyard-dev/trainyard/internal/transfer"
	"github.com/trainyard-dev/trainyard/internal/tree"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// copyOrder is what `cp` has been asked to do.
type copyOrder struct {
	// remote is a path in the job's workspace.
	job, remote, local string
	uploads            bool
	// claim and image are the flags, which may be empty.
	claim, image string
}

func (a *app) cpCommand() *cobra.Command {
	var order copyOrder
	cmd := &cobra.Command{
		Use:   "cp JOB:PATH LOCAL | LOCAL JOB:PATH",
		Short: "Copy files from or to a job's workspace",
		Long: "Copy a file or a folder from or to the workspace of a job that runs, has ended or has been deleted. PATH is relative to\n" +
			plan.WorkspacePath + ". The second argument becomes the copy or, if it ends in a slash or is a dot, the folder that the copy goes into.\n\n" +
			"Every file is verified. If a copy is interrupted, the same command goes on where it stopped.",
		Example: a.examples("cp llm:output/final model", "cp llm:output/metrics.json .", "cp data llm:dataset"),
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("name what to copy and where to, as in `%s JOB:output model`", cmd.CommandPath())
			}
			return order.parse(args[0], args[1])
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			end, err := order.openLocal()
			if err != nil {
				return err
			}
			defer end.root.Close()
			s, err := a.connect()
			if err != nil {
				return err
			}
			return (&copier{session: s, order: order, local: end}).run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&order.claim, "claim", "", "`CLAIM[:FOLDER]` to use as the workspace, as in run; the job need not exist yet")
	cmd.Flags().StringVar(&order.image, "image", "", "Trainyard's `image`, for the pod that mounts the claim (default: the one that jobs have used)")
	return cmd
}

var remotePath = regexp.MustCompile(`(?s)^([a-z][-a-z0-9]*):(.*)$`)

// splitRemote returns no job for a local path, such as ./a:b or, on Windows, c:\data.
func splitRemote(word string) (job, name string) {
	if match := remotePath.FindStringSubmatch(word); match != nil && filepath.VolumeName(word) == "" {
		return match[1], match[2]
	}
	return "", word
}

func (o *copyOrder) parse(source, target string) error {
	sourceJob, from := splitRemote(source)
	targetJob, to := splitRemote(target)
	if (sourceJob == "") == (targetJob == "") || source == "" || target == "" {
		return errors.New("write one argument as JOB:PATH and the other as a local path; start a local one that has a colon with ./")
	}
	if o.job, o.remote, o.local, o.uploads = sourceJob, from, to, targetJob != ""; o.uploads {
		o.job, o.remote, o.local = targetJob, to, from
	}
	inside, isInside := strings.CutPrefix(resolve(o.remote)+"/", plan.WorkspacePath+"/")
	if !isInside {
		return fmt.Errorf("%s is outside %s, which is all that outlasts a pod; for other files of a running pod, use kubectl cp", o.remote, plan.WorkspacePath)
	}
	goesInto := o.uploads && (strings.HasSuffix(o.remote, "/") || path.Base(o.remote) == ".")
	if o.remote = path.Clean(inside); goesInto {
		o.remote += "/"
	}
	return nil
}

func resolve(remote string) string {
	if path.IsAbs(remote) {
		return path.Clean(remote)
	}
	return path.Join(plan.WorkspacePath, remote)
}

// localEnd is the laptop's side of a copy: a path in a root.
type localEnd struct {
	root *os.Root
	name string
	// as is the name under which it is sent. It is empty if it is received.
	as string
}

func (e localEnd) copy(conn *transfer.Conn, observer transfer.Observer) error {
	if e.as != "" {
		return conn.Send(e.root, e.name, e.as, observer)
	}
	return conn.Receive(e.root, e.name, tree.Access{}, observer)
}

// openLocal creates nothing, so that a copy which can't begin leaves no empty folder.
func (o *copyOrder) openLocal() (end localEnd, err error) {
	folder, err := filepath.Abs(o.local)
	if err != nil {
		return end, err
	}
	info, err := os.Stat(folder)
	switch {
	case o.uploads && err != nil:
		return end, fmt.Errorf("can't copy %s: %w; check the path", o.local, errors.Unwrap(err))
	case o.uploads && info.IsDir():
		end.name, end.as = ".", filepath.Base(folder)
	case o.uploads:
		end.as = filepath.Base(folder)
		if folder, err = filepath.EvalSymlinks(folder); err != nil {
			return end, err
		}
		folder, end.name = filepath.Split(folder)
	default:
		for ; (err != nil || !info.IsDir()) && folder != filepath.Dir(folder); info, err = os.Stat(folder) {
			folder, end.name = filepath.Dir(folder), path.Join(filepath.Base(folder), end.name)
		}
		if last := filepath.Base(o.local); last == "." || last == ".." || os.IsPathSeparator(o.local[len(o.local)-1]) {
			end.name = path.Clean(end.name) + "/"
		}
	}
	end.root, err = os.OpenRoot(folder)
	return end, err
}
