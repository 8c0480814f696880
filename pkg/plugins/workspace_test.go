package plugins_test

import (
	"testing"

	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

var (
	withDownload = in.Job("initializer: {dataset: {storageUri: 's3://data/set'}}")
	fresh        = in.Job("workspace: {existing: Archive}")
)

func TestFSGroupReachesOnlyClaimsThatTrainyardMade(t *testing.T) {
	made := in.Job("workspace: {size: 1Gi}")
	teams := in.Pod("node", "volumes: [{name: team, persistentVolumeClaim: {claimName: team}}]")
	privateKey := in.Pod("node", "volumes: [{name: key, secret: {secretName: key, defaultMode: 256}}]")
	for _, test := range []struct {
		name, role, change string
		workspace          string
		fsGroup            int64
		supplemental       []int64
	}{
		{name: "the program", role: "node", workspace: made, change: withDownload, fsGroup: 65532},
		{name: "the initializer", role: api.StepDataset, workspace: made, change: withDownload, fsGroup: 65532},
		{name: "a named claim", role: api.StepDataset, workspace: in.Job("workspace: {claimName: team}"), change: withDownload},
		{name: "beside another claim", role: "node", workspace: made, change: teams, supplemental: []int64{65532}},
		{name: "beside root's SSH key", role: "node", workspace: made, change: privateKey, supplemental: []int64{65532}},
		{name: "the user's own", role: "node", workspace: made, change: in.Pod("node", "securityContext: {fsGroup: 7}"), fsGroup: 7},
	} {
		security := podOf(built(t, torch, test.workspace, test.change), test.role).Spec.SecurityContext
		expect(t, test.name+": fsGroup", ptr.Deref(security.FSGroup, 0), test.fsGroup)
		expect(t, test.name+": supplementalGroups", security.SupplementalGroups, test.supplemental)
	}
}

func TestFoldersOfOurClaimAreReadiedUnlessThePodSaysThatItIsRoot(t *testing.T) {
	for _, test := range []struct {
		workspace, security string
		initContainers      int
	}{
		{"size: 1Gi", "", 1},
		{"size: 1Gi", "runAsUser: 1000", 1},
		{"size: 1Gi", "runAsUser: 0", 0},
		{"claimName: team", "", 0},
	} {
		objects := built(t, torch, in.Job("workspace: {"+test.workspace+"}"), in.Pod("node", "securityContext: {"+test.security+"}"))
		expect(t, test.workspace+" "+test.security, len(podOf(objects, "node").Spec.InitContainers), test.initContainers)
	}
}

func TestNothingRunsAsRootInAPodThatForbidsIt(t *testing.T) {
	objects := built(t, torch, withDownload, in.Job("workspace: {existing: Archive}"), in.Main("node", "securityContext: {runAsNonRoot: true, runAsUser: 1000}"))
	for _, role := range []string{"node", api.StepDataset} {
		security := podOf(objects, role).Spec.InitContainers[0].SecurityContext
		expect(t, role, []any{*security.RunAsUser, len(security.Capabilities.Add)}, []any{int64(1000), 0})
	}
}

func TestEveryMountOfTheWorkspaceIsInsideItsSubPath(t *testing.T) {
	objects := built(t, torch, in.Job("workspace: {claimName: team, subPath: ./runs/a/}"),
		in.Main("node", "volumeMounts: [{name: workspace, mountPath: /logs, subPath: logs}]"),
		in.PatchPod("node", "containers: [{name: node, volumeMounts: [{name: workspace, mountPath: /own, subPathExpr: $(POD)}]}]"))
	got := map[string]string{}
	for _, mount := range mainOf(objects, "node").VolumeMounts {
		if mount.Name == plan.WorkspaceVolume {
			got[mount.MountPath] = mount.SubPath + mount.SubPathExpr
		}
	}
	expect(t, "the mounts", got, map[string]string{"/workspace": "runs/a", "/workspace/output": "runs/a/output", "/logs": "runs/a/logs", "/own": "runs/a/$(POD)"})
}

func TestExistingAloneAsksForNoWorkspace(t *testing.T) {
	expect(t, "the companions", len(built(t, torch, in.Job("workspace: {existing: Resume}")).Companions), 0)
}

func TestArchiveIsAcceptedWhereNoOutputOutlivesThePod(t *testing.T) {
	built(t, torch, fresh, in.Pod("node", "volumes: [{name: own, emptyDir: {}}, {name: data, persistentVolumeClaim: {claimName: data}}]"),
		in.Main("node", "volumeMounts: [{name: own, mountPath: /workspace}, {name: data, mountPath: /workspace/data}]"))
}

func TestWorkspaceSettingsThatCannotHoldAreRefused(t *testing.T) {
	expectRefusals(t,
		refused("spec.workspace.subPath", "leads out of the volume", in.Job("workspace: {claimName: team, subPath: a/../../b}")),
		refused("spec.workspace.subPath", "leads out of the volume", in.Job("workspace: {claimName: team, subPath: /a}")),
		refused("spec.workspace.existing", "can't set aside", in.Job("workspace: {size: 1Gi, existing: Archive}"),
			in.Pod("node", "volumes: [{name: own, persistentVolumeClaim: {claimName: own}}]"), in.Main("node", "volumeMounts: [{name: own, mountPath: /workspace/output}]")),
		refused("spec.workspace.existing", "name its claim in spec.workspace.claimName", fresh,
			in.Pod("node", "volumes: [{name: own, persistentVolumeClaim: {claimName: own}}]"), in.Main("node", "volumeMounts: [{name: own, mountPath: /workspace}]")),
		refused("spec.workspace.existing", "move the old output yourself", fresh,
			in.Pod("node", "volumes: [{name: own, nfs: {server: files, path: /a}}]"), in.Main("node", "volumeMounts: [{name: own, mountPath: /workspace/output}]")),
	)
}
