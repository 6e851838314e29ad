//! Periodic maintenance: detects the deletion of the data directory, resumes jobs once a full disk
//! has space, reruns the scheduler and expires receipts.

use std::fs::File;
use std::rc::Rc;
use std::time::Duration;

use crate::daemon::features::Features;
use crate::daemon::features::agent_monitor::AgentMonitor;
use crate::daemon::features::scheduler::Scheduler;
use crate::daemon::recovery::Recovery;
use crate::daemon::services::Services;
use crate::data_dir::DataDir;
use crate::platform::fs::is_same_file;
use crate::store::Store;
use crate::task::Timestamp;

const INTERVAL: Duration = Duration::from_secs(3);

const TICKS_PER_RECEIPT_EXPIRY: u64 = 200;

pub struct Maintenance {
    data: DataDir,
    database: Rc<Store>,
    scheduler: Rc<Scheduler>,
    monitor: Rc<AgentMonitor>,
    recovery: Rc<Recovery>,
}

impl Maintenance {
    pub fn new(services: &Services, features: &Features, recovery: &Rc<Recovery>) -> Rc<Self> {
        Rc::new(Self {
            data: services.data.clone(),
            database: Rc::clone(&services.database),
            scheduler: Rc::clone(&features.scheduler),
            monitor: Rc::clone(&features.monitor),
            recovery: Rc::clone(recovery),
        })
    }

    /// Returns once the directory that contains `lock` is deleted.
    pub async fn run_maintenance(self: Rc<Self>, lock: &File) {
        let mut disk_full_count = 0;
        for tick in 0.. {
            tokio::time::sleep(INTERVAL).await;
            if !is_same_file(lock, &self.data.get_lock_path()) {
                return;
            }
            if self.database.disk_full_count() != disk_full_count && self.database.has_free_space()
            {
                disk_full_count = self.database.disk_full_count();
                self.recovery.resume_jobs();
            }
            self.scheduler.schedule_queued_tasks();
            // A spooled event may be a duplicate, which only its receipt identifies.
            if tick % TICKS_PER_RECEIPT_EXPIRY == 0 && self.monitor.drain_spool() {
                let _ = self.database.expire_receipts(Timestamp::now());
            }
        }
    }
}
