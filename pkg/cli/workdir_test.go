package cli_test

import (
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/samber/lo"
)

// noise doesn't compress.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func TestADryRunLeavesOutTheCode(t *testing.T) {
	inFolder(t, "train.py", "", "requirements.txt", "numpy")
	got, _ := dryRun(t, "a --workdir . --requirements requirements.txt -- train.py --lr 1")
	expectJob(t, got, `{metadata: {name: a}, spec: {runtimeRef: {name: torch-distributed}, trainer: {command: [torchrun, train.py, --lr, "1"]}}}`)

	printed := execute(t, "", "trainyard", strings.Fields("run a --dry-run --script train.py --requirements requirements.txt")...)
	if printed.expect(t, 0, "kind: ConfigMap"); strings.Contains(printed.stdout, "Secret") || !strings.Contains(printed.stderr, "leaves out the code") {
		t.Errorf("got %+v", printed)
	}
}

func TestOnlyAMissingScriptIsTakenForOne(t *testing.T) {
	inFolder(t, "train.py", "")
	for _, command := range []string{"python -m trainer config.py", "python /app/main.py config.py", "torchrun --no-python tool.sh", "bash -lc run.sh", "make all.py", "python ./train.py out.py"} {
		dryRun(t, "a --workdir . -- "+command)
	}
}

func TestVolumesAndSecretsInALine(t *testing.T) {
	got, _ := dryRun(t, "a --mount pvc/team/sets/imagenet:/data:ro --mount secret/keys:/etc/keys --mount cm/settings/a.yaml:/etc/a.yaml "+
		"--env-from secret/hf --env-from configmap/common --label sweep=lr --claim team")
	expectJob(t, got, `
metadata: {name: a, labels: {sweep: lr}}
spec:
  runtimeRef: {name: torch-distributed}
  workspace: {claimName: team, subPath: a}
  trainer:
    envFrom: [{secretRef: {name: hf}}, {configMapRef: {name: common}}]
    mounts:
    - {path: /data, claimName: team, subPath: sets/imagenet, readOnly: true}
    - {path: /etc/keys, secret: keys}
    - {path: /etc/a.yaml, configMap: settings, subPath: a.yaml}`)
}

func TestJobsShareAFolderOfAClaimOnlyWhenAsked(t *testing.T) {
	inFolder(t, "job.yaml", job("a", torch+", workspace: {claimName: team}"))
	for flags, want := range map[string]string{
		"a --claim team:/":                    "",
		"a --claim team:runs/7":               "runs/7",
		"a --generate-name --claim team":      "NAME",
		"a- --generate-name --claim team:lrs": "lrs/NAME",
		"-f job.yaml --generate-name":         "NAME",
	} {
		got, _ := dryRun(t, flags)
		if folder := lo.FromPtr(got.Spec.Workspace.SubPath); folder != strings.Replace(want, "NAME", got.Name, 1) {
			t.Errorf("%s: job %s has the folder %q, want %q", flags, got.Name, folder, want)
		}
		if regexp.MustCompile(`^a-\w{5}$`).MatchString(got.Name) != strings.Contains(flags, "--generate-name") {
			t.Errorf("%s: the name is %s", flags, got.Name)
		}
	}
}

func TestBadFoldersAndVolumesGetOneLineWithTheRemedy(t *testing.T) {
	inFolder(t, "train.py", "", "local.py", "", ".gitignore", "local.py\nlarge/\nempty/", "both.txt", "")
	lo.Must0(os.Mkdir("empty", 0o755))
	lo.Must0(os.Mkdir("large", 0o755))
	lo.Must0(os.WriteFile("large/both.txt", nil, 0o644))
	lo.Must0(os.WriteFile("large/model.bin", []byte(noise(5<<20)), 0o644))
	for flags, want := range map[string]string{
		"--workdir src -- a.py":                   "there is no folder src",
		"--workdir train.py":                      "ship one file with --script",
		"--workdir=":                              "--workdir: is empty",
		"--workdir empty -- ls":                   "has no file that isn't ignored",
		"--workdir large -- ls":                   "model.bin (5.0 MiB), both.txt (0 B). Name what isn't code in .trainyardignore, and send data to the workspace with `trainyard cp`",
		"--workdir .":                             "say what to run there",
		"--workdir . -- torchrun trian.py":        ". has no trian.py",
		"--workdir . -- python -u local.py":       "add the line !local.py to .trainyardignore",
		"--workdir . --script train.py":           "end the line with `-- train.py`",
		"--requirements reqs.txt -- ls":           "there is no file reqs.txt",
		"--workdir large --requirements both.txt": "write ./both.txt or large/both.txt",
		"--mount team:/data":                      "write it as pvc/NAME:/PATH",
		"--mount pvc/team:/data:rw":               "write it as pvc/NAME:/PATH",
		"--env-from hf":                           "write it as secret/NAME",
		"--label sweep":                           "write it as KEY=VALUE",
		"--claim team/a":                          "write it as CLAIM or CLAIM:FOLDER",
		"--claim team --workspace 1Gi":            "keep one",
		"--replace --generate-name":               "keep one",
		"--mount pvc/team/../a:/data -- train":    "leads out of the volume",
	} {
		t.Run(flags, func(t *testing.T) {
			result := execute(t, "", "trainyard", strings.Fields("run a --dry-run "+flags)...)
			if result.expect(t, 1, want); strings.Count(result.stderr, "\n") != 1 {
				t.Errorf("it takes more than a line:\n%s", result.stderr)
			}
		})
	}
}
