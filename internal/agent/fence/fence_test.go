package fence_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/internal/agent/fence"
)

// claim returns a fence whose program has started, and how long that took on the test's own clock.
func claim(t *testing.T, file, order string) (*fence.Fence, time.Duration) {
	t.Helper()
	began, f := time.Now(), fence.New(file, order)
	if !f.Claim() {
		t.Fatalf("%s may not start", order)
	}
	return f, time.Since(began)
}

func eachFile(t *testing.T, test func(*testing.T, *WithT, string)) {
	synctest.Test(t, func(t *testing.T) { test(t, NewWithT(t), filepath.Join(t.TempDir(), "logs", "fence")) })
}

func TestOnlyAClaimThatWasNeverReleasedDelaysTheSuccessor(t *testing.T) {
	eachFile(t, func(t *testing.T, g *WithT, file string) {
		first, waited := claim(t, file, "5.1.0")
		g.Expect(waited).To(BeZero())
		first.Release(t.Context())
		second, waited := claim(t, file, "5.2.1")
		g.Expect(waited).To(BeZero())

		// Pods of one order are told apart by who came later.
		for _, order := range []string{"5.2.2", "5.2.2", "6.1.0"} {
			next, waited := claim(t, file, order)
			g.Expect(waited).NotTo(BeZero())
			g.Expect(second.Superseded()).To(BeClosed())
			g.Expect(next.Superseded()).NotTo(BeClosed())
			second = next
		}
		second.Release(t.Context())
	})
}

func TestLaterJobOfTheSameNameStopsAnotherOnlyWhileItRuns(t *testing.T) {
	eachFile(t, func(t *testing.T, g *WithT, file string) {
		later, _ := claim(t, file, "9.1.0")
		g.Expect(fence.New(file, "5.1.0").Claim()).To(BeFalse())
		g.Expect(later.Superseded()).NotTo(BeClosed())
		later.Release(t.Context())
		earlier, _ := claim(t, file, "5.1.0")
		earlier.Release(t.Context())
	})
}

func TestClaimComesBackIfItsFileIsDeleted(t *testing.T) {
	eachFile(t, func(t *testing.T, g *WithT, file string) {
		old, _ := claim(t, file, "5.1.0")
		g.Expect(os.RemoveAll(filepath.Dir(file))).To(Succeed())
		g.Eventually(file, time.Minute).Should(BeARegularFile())
		successor, _ := claim(t, file, "5.1.1")
		g.Expect(old.Superseded()).To(BeClosed())
		successor.Release(t.Context())
	})
}

func TestVolumeThatTakesNoWritesHoldsNothingUp(t *testing.T) {
	eachFile(t, func(t *testing.T, g *WithT, file string) {
		g.Expect(os.WriteFile(filepath.Dir(file), nil, 0o600)).To(Succeed())
		f, waited := claim(t, file, "5.1.0")
		g.Expect(waited).To(BeZero())
		f.Release(t.Context())
		g.Expect(f.Superseded()).NotTo(BeClosed())
	})
}

func TestPodThatGetsNoSuccessorIsStoppedByAPeer(t *testing.T) {
	eachFile(t, func(t *testing.T, g *WithT, file string) {
		ofEarlierAttempt, _ := claim(t, file+".node-3.fence", "5.1.7")
		ofOtherRole, _ := claim(t, file+".ps-3.fence", "5.1.7")
		present, _ := claim(t, file+".node-1.fence", "5.2.8")
		lost, _ := claim(t, file+".node-2.fence", "5.2.8")
		first, _ := claim(t, file+".node-0.fence", "5.2.8")

		present.StopAbsent(nil)
		g.Expect(ofEarlierAttempt.Superseded()).NotTo(BeClosed())
		first.StopAbsent(nil)
		g.Expect(ofEarlierAttempt.Superseded()).To(BeClosed())
		g.Expect(lost.Superseded()).NotTo(BeClosed())
		first.StopAbsent([]int32{0, 1})
		g.Expect(lost.Superseded()).To(BeClosed())

		successor, waited := claim(t, file+".node-2.fence", "5.2.8")
		g.Expect(waited).To(Equal(2*time.Second), "it can't tell how long ago the claim was revoked")
		for _, f := range []*fence.Fence{ofOtherRole, present, first, successor} {
			g.Expect(f.Superseded()).NotTo(BeClosed())
			f.Release(t.Context())
		}
	})
}
